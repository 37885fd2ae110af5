// The pieces that charts share.

import { svg } from "./dom.js";

export const scale = ([low, high], [from, to]) => (value) => from + ((value - low) / (high - low)) * (to - from);

// Replaces a box's content with the shapes that `shapes(width, height)` gives.
export function draw(box, description, shapes) {
  const { clientWidth: width, clientHeight: height } = box;
  box.replaceChildren(svg("svg", { width, height, role: "img", "aria-label": description }, shapes(width, height)));
}

// A point whose value is missing leaves a gap.
export function curve(points, x, y, attributes = {}) {
  const steps = points.map(([at, value], i) => {
    if (value == null) return "";
    const place = `${x(at).toFixed(1)} ${y(value).toFixed(1)}`;
    return points[i - 1]?.[1] == null ? `M${place}h0` : `L${place}`;
  });
  return svg("path", { class: "curve", d: steps.join(""), ...attributes });
}

export const line = (kind, x1, y1, x2, y2) => svg("line", { class: kind, x1, y1, x2, y2 });

export const caption = (text, x, y, anchor = "middle") => svg("text", { x, y, "text-anchor": anchor }, text);

export const percentGrid = (shares, y, left, right) =>
  shares.flatMap((share) => [
    line("grid", left, y(share), right, y(share)),
    caption(`${Math.round(100 * share)}%`, left - 8, y(share) + 4, "end"),
  ]);

const SHORTEST_SPAN_SECONDS = 30;

export function timeSpan(history) {
  const first = history[0].time;
  return [first, Math.max(history.at(-1).time, first + SHORTEST_SPAN_SECONDS)];
}
