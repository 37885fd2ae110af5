// The pieces that charts share.

import { svg } from "./dom.js";

const NARROWEST_GAP_PIXELS = 3;

export const scale = ([low, high], [from, to]) => (value) => from + ((value - low) / (high - low)) * (to - from);

// Replaces a box's content with the shapes that `shapes(width, height)` gives.
export function draw(box, description, shapes) {
  const { clientWidth: width, clientHeight: height } = box;
  if (!width) return; // It is hidden.
  box.replaceChildren(svg("svg", { width, height, role: "img", "aria-label": description }, shapes(width, height)));
}

// No line crosses a missing value, or a time in which the worker was not at work.
export function curve(samples, valueOf, x, y, attributes = {}) {
  const steps = samples.map((sample, i) => {
    if (valueOf(sample) == null) return "";
    const place = `${x(sample.time).toFixed(1)} ${y(valueOf(sample)).toFixed(1)}`;
    return i && !sample.after_gap && valueOf(samples[i - 1]) != null ? `L${place}` : `M${place}h0`;
  });
  return svg("path", { class: "curve", d: steps.join(""), ...attributes });
}

export const shadedGaps = (gaps, x, top, bottom) =>
  gaps.map(([from, to]) => {
    const width = Math.max(x(to) - x(from), NARROWEST_GAP_PIXELS);
    const place = { x: (x(from) + x(to) - width) / 2, y: top, width, height: bottom - top };
    return svg("rect", { class: "gap", ...place }, svg("title", {}, "The worker was not at work"));
  });

export const line = (kind, x1, y1, x2, y2) => svg("line", { class: kind, x1, y1, x2, y2 });

export const caption = (text, x, y, anchor = "middle") => svg("text", { x, y, "text-anchor": anchor }, text);

export const percentGrid = (shares, y, left, right) =>
  shares.flatMap((share) => [
    line("grid", left, y(share), right, y(share)),
    caption(`${Math.round(100 * share)}%`, left - 8, y(share) + 4, "end"),
  ]);
