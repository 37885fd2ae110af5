// Throughput, latency and lag, each with its recent course.

import { byId, html } from "./dom.js";
import { compact, duration } from "./format.js";
import { curve, draw, line, scale, timeSpan } from "./plot.js";

export function showTraffic(history) {
  const now = history.at(-1) ?? {};
  const median = now.latency_p50 == null ? "" : `, median ${duration(now.latency_p50)}`;
  const tiles = [
    ["Throughput", "events_per_second", compact, "events a second"],
    ["Latency", "latency_p99", duration, `p99${median}`],
    now.lag == null // Only Kafka input has one.
      ? ["Learning", "labels_per_second", compact, "labels a second"]
      : ["Lag", "lag", compact, "records not yet read"],
  ];
  byId("tiles").replaceChildren();
  const charts = tiles.map(([title, key, write, unit]) => {
    const chart = html("div", { class: "chart" });
    const figure = html(
      "div",
      {},
      html("h2", {}, title),
      html("p", { class: "headline" }, write(now[key])),
      html("p", { class: "muted" }, unit),
    );
    byId("tiles").append(html("div", { class: "card tile" }, figure, chart));
    return chart;
  });
  if (history.length) tiles.forEach(([title, key], i) => drawCourse(charts[i], title, history, key));
}

function drawCourse(box, title, history, key) {
  const points = history.map((sample) => [sample.time, sample[key]]);
  const highest = Math.max(...points.map(([, value]) => value ?? 0)) || 1;
  draw(box, `${title} over time`, (width, height) => [
    line("grid", 0, height, width, height),
    curve(points, scale(timeSpan(history), [0, width]), scale([0, highest], [height, 0])),
  ]);
}
