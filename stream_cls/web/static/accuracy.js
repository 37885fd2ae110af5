// The headline figures, and each model's accuracy over time with drifts and new classes marked.

import { byId, empty, html, number, setText, svg } from "./dom.js";
import { DASH, clock, counted, percent } from "./format.js";
import { caption, curve, draw, line, percentGrid, scale, timeSpan } from "./plot.js";

const COLOURS = 6;
const LEFT = 40, TOP = 18, BOTTOM = 22;
const CAPTION_PIXELS = 64;

const colourOf = (i) => `var(--series-${i && 1 + ((i - 1) % (COLOURS - 1))})`;

export function showAccuracy({ quality, settings }, history, notices) {
  const unit = settings.quality.confirm_after_seconds ? "due answer" : "label";
  setText("accuracy", percent(quality.accuracy.served));
  setText("window", quality.window_labels ? `of answers served, over the last ${counted(quality.window_labels, unit)}` : "");
  setText("notice", notices.length ? `${clock(notices[0].time)} ${notices[0].message}` : "");

  const figures = [
    ["Macro F1", percent(quality.macro_f1)],
    ["Coverage", percent(quality.coverage)],
    ["Log loss", quality.log_loss?.toFixed(3) ?? DASH],
    ["Calibration error", percent(quality.calibration_error)],
  ];
  if (quality.audit_labels) {
    figures.push([`Audit of ${quality.audit_labels}`, percent(quality.audit_accuracy)]);
  }
  byId("quality").replaceChildren(
    ...figures.map(([term, value]) => html("div", {}, html("dt", {}, term), html("dd", {}, value))),
  );

  const models = [...new Set(["served", ...Object.keys(quality.accuracy)])];
  byId("legend").replaceChildren(
    ...models.map((model, i) =>
      html("li", { "--colour": colourOf(i) }, model, number(percent(quality.accuracy[model]))),
    ),
  );
  drawCurves(byId("accuracy-chart"), models, history);
}

function drawCurves(box, models, history) {
  const values = history.flatMap((sample) => Object.values(sample.accuracy));
  if (!values.length) return box.replaceChildren(empty("The curves start with the first label."));
  const step = [0.01, 0.02, 0.05, 0.1, 0.15, 0.25].find((each) => 1 - 4 * each <= Math.min(...values));
  const shares = [4, 3, 2, 1, 0].map((i) => 1 - i * step);

  draw(box, "Accuracy of each model over time", (width, height) => {
    const [start, end] = timeSpan(history);
    const x = scale([start, end], [LEFT, width]);
    const y = scale([shares[0], 1], [height - BOTTOM, TOP]);
    const curves = models.map((model, i) => {
      const points = history.map((sample) => [sample.time, sample.accuracy[model]]);
      return curve(points, x, y, { class: i ? "curve" : "curve main", "--colour": colourOf(i) });
    });
    return [
      ...percentGrid(shares, y, LEFT, width),
      caption(clock(start), LEFT, height - 4, "start"),
      caption(clock((start + end) / 2), (LEFT + width) / 2, height - 4),
      caption(clock(end), width, height - 4, "end"),
      ...marks(history, x, height - BOTTOM),
      ...curves.reverse(),
    ];
  });
}

// Marks that crowd together share one caption. The classes of the first labels are no news.
function marks(history, x, bottom) {
  let captioned = -Infinity;
  return history.flatMap((sample, i) => {
    const hasNewClass = sample.new_classes > 0 && history[i - 1]?.accuracy.served != null && !history[i - 1].new_classes;
    if (!sample.drifts && !hasNewClass) return [];
    const at = x(sample.time);
    const mark = svg("g", { class: sample.drifts ? "drift" : "" }, line("guide", at, TOP, at, bottom));
    if (at - captioned > CAPTION_PIXELS) {
      mark.append(caption(sample.drifts ? "drift" : "new class", at, TOP - 6));
      captioned = at;
    }
    return [mark];
  });
}
