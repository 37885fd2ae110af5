// Throughput, latency and lag, each with its course.

import { byId, html } from "./dom.js";
import { compact, duration, rate } from "./format.js";
import { caption, curve, draw, line, scale, shadedGaps } from "./plot.js";

const TOP = 14;

// `now` is null while the worker is not at work.
export function showTraffic(course, now, { inputs, group }) {
  const median = now?.latency_p50 == null ? "" : `, median ${duration(now.latency_p50)}`;
  const tiles = [
    ["Throughput", "events_per_second", rate, "events a second"],
    ["Latency", "latency_p99", duration, `p99${median}`],
    inputs[0].brokers.length
      ? ["Lag", "lag", compact, "records not yet read"]
      : ["Learning", "labels_per_second", rate, "labels a second"],
  ];
  byId("tiles").replaceChildren();
  const charts = tiles.map(([title, key, write, unit]) => {
    const chart = html("div", { class: "chart" });
    const figure = html(
      "div",
      {},
      html("h2", {}, title, group && html("span", { class: "muted" }, " of this worker")),
      html("p", { class: "headline" }, write(now?.[key])),
      html("p", { class: "muted" }, unit),
    );
    byId("tiles").append(html("div", { class: "card tile" }, figure, chart));
    return chart;
  });
  if (course.samples.length) tiles.forEach((tile, i) => drawCourse(charts[i], tile, course));
}

function drawCourse(box, [title, key, write], { samples, gaps, times }) {
  const highest = Math.max(...samples.map((sample) => sample[key] ?? 0));
  draw(box, `${title} over time`, (width, height) => {
    const x = scale(times, [0, width]);
    return [
      ...shadedGaps(gaps, x, TOP, height),
      line("grid", 0, height, width, height),
      curve(samples, (sample) => sample[key], x, scale([0, highest || 1], [height, TOP])),
      highest && caption(`up to ${write(highest)}`, width, TOP - 5, "end"),
    ];
  });
}
