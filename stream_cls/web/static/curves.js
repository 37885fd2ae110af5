// Keeps the samples of the span of time that is chosen.

import { byId } from "./dom.js";

const SECONDS = { "10m": 600, "1h": 3600, "24h": 86_400 };
const SHORTEST_SECONDS = 30;

const buttons = [...byId("spans").children];
const samples = Object.fromEntries(Object.keys(SECONDS).map((span) => [span, []]));
let span = "10m";
let workerAhead = 0; // In seconds. The worker's clock dates the samples.

const now = () => Date.now() / 1000 + workerAhead;

export const history = {
  onSpan: () => {},

  query: () => ({ span, since: samples[span].at(-1)?.time ?? 0 }),

  // A sample that has grown comes again, and takes its own place.
  add(query, { time, history: fresh }) {
    workerAhead = time - Date.now() / 1000;
    const [from, to] = [time - SECONDS[query.span], fresh[0]?.start ?? Infinity];
    samples[query.span] = [...samples[query.span].filter((each) => each.time > from && each.start < to), ...fresh];
  },

  // The samples, the times that the axis runs between, and the stretches in which the worker was not at work.
  course(isAtWork) {
    const shown = samples[span].filter((each) => each.time > now() - SECONDS[span]);
    const start = shown[0]?.time ?? now();
    const gaps = shown.flatMap((each, i) => (i && each.after_gap ? [[shown[i - 1].time, each.time]] : []));
    if (shown.length && !isAtWork) gaps.push([shown.at(-1).time, now()]);
    return { samples: shown, gaps, times: [start, Math.max(now(), start + SHORTEST_SECONDS)] };
  },
};

for (const button of buttons) {
  button.addEventListener("click", () => {
    span = button.dataset.span;
    for (const each of buttons) each.ariaPressed = each === button;
    history.onSpan();
  });
}
