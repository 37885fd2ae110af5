// The headline figures, and their course over time with drifts and new classes marked.

import { byId, empty, facts, html, number, render, setText, svg } from "./dom.js";
import { DASH, clock, count, counted, moment, percent } from "./format.js";
import { caption, curve, draw, line, percentGrid, scale, shadedGaps } from "./plot.js";

const MODEL_COLOURS = 4;
const LEFT = 40, TOP = 18, BOTTOM = 22;
const CAPTION_PIXELS = 64;

export const abstains = ({ abstain }) => abstain.min_confidence > 0 || abstain.target_precision > 0;

export function showAccuracy({ quality, settings, warnings }, { last_drift: drift, intake }) {
  const size = quality.window_labels;
  const answers = Math.round(size * quality.coverage);
  const documents = counted(size, settings.quality.confirm_after_seconds ? "due document" : "labelled document");
  const right = settings.model.multi_label ? "had exactly the right labels" : answers === 1 ? "was right" : "were right";
  setText("accuracy", percent(quality.answered_accuracy));
  setText("window", size ? `of ${counted(answers, "answer")} ${right}` : "No answer has a label yet");
  byId("coverage-figure").hidden = settings.model.multi_label; // There, no label is an answer too.
  setText("coverage", percent(quality.coverage));
  setText("covered", size ? `of ${intake.group ? "the group's" : "the"} last ${documents} got an answer` : "");
  setText("notice", drift ? `${moment(drift.time)} ${drift.message}` : "");
  setText("caveat", caveat(warnings.map((each) => each.kind)));

  const figures = [
    ["Macro F1", percent(quality.macro_f1)],
    ...(settings.model.multi_label ? [["Micro F1", percent(quality.micro_f1)]] : []),
    ["Log loss", quality.log_loss?.toFixed(3) ?? DASH],
    ["Calibration error", percent(quality.calibration_error)],
    ...(quality.audit_labels ? [[`Audit of ${count(quality.audit_labels)}`, percent(quality.audit_accuracy)]] : []),
  ];
  render("quality", figures, facts);
  const others = quality.audit_labels ? "Macro F1 and the audit count" : "Macro F1 counts";
  setText("abstentions", abstains(settings) ? `${others} an abstention as a miss. Each model's own accuracy is without abstaining.` : "");
}

function caveat(kinds) {
  if (kinds.includes("one_class")) return "Only one class has been taught, so this accuracy means nothing.";
  return kinds.includes("complaint") ? "Mostly wrong answers get a label, so the model is better than this accuracy says." : "";
}

export function showAccuracyCurves({ quality, recent, settings }, course) {
  const models = Object.keys(quality.accuracy).filter((model) => model !== "served");
  const series = [
    ["answers", quality.answered_accuracy, (sample) => sample.accuracy?.served, "main", 0],
    ...(abstains(settings) ? [["coverage", quality.coverage, (sample) => sample.coverage, "main", 5]] : []),
    [settings.model.multi_label ? "estimated, of first labels" : "estimated", recent.estimated_accuracy, (sample) => sample.estimated_accuracy, "dashed", 0],
    ...models.map((model, i) => [model, quality.accuracy[model], (sample) => sample.accuracy?.[model], "", 1 + (i % MODEL_COLOURS)]),
  ].map(([title, now, valueOf, kind, colour]) => ({ title, now, valueOf, kind, colour: `var(--series-${colour})` }));
  render("legend", series, () =>
    series.map(({ title, now, kind, colour }) => html("li", { class: kind, "--colour": colour }, title, number(percent(now)))),
  );
  drawCurves(byId("accuracy-chart"), series, course);
}

function drawCurves(box, series, { samples, gaps, times: [start, end] }) {
  const values = series.flatMap(({ valueOf }) => samples.map(valueOf)).filter((value) => value != null);
  if (!values.length) return box.replaceChildren(empty("The curves start with the first answer."));
  const lowest = Math.min(...values);
  const step = [0.01, 0.02, 0.05, 0.1, 0.15, 0.25].find((each) => 1 - 4 * each <= lowest);
  const shares = [4, 3, 2, 1, 0].map((i) => 1 - i * step);

  draw(box, "Accuracy over time", (width, height) => {
    const x = scale([start, end], [LEFT, width]);
    const y = scale([shares[0], 1], [height - BOTTOM, TOP]);
    const curves = series.map(({ valueOf, kind, colour }) => curve(samples, valueOf, x, y, { class: `curve ${kind}`, "--colour": colour }));
    const time = (seconds) => clock(seconds, end - start);
    return [
      ...shadedGaps(gaps, x, TOP, height - BOTTOM),
      ...percentGrid(shares, y, LEFT, width),
      caption(time(start), LEFT, height - 4, "start"),
      caption(time((start + end) / 2), (LEFT + width) / 2, height - 4),
      caption(time(end), width, height - 4, "end"),
      ...marks(samples, x, width, height - BOTTOM),
      ...curves.reverse(),
    ];
  });
}

// Marks that crowd together share one caption. The classes of the first labels are no news.
function marks(samples, x, width, bottom) {
  let captioned = -Infinity;
  return samples.flatMap((sample, i) => {
    const hasNewClass = sample.new_classes > 0 && samples[i - 1]?.accuracy && !samples[i - 1].new_classes;
    if (!sample.drifts && !hasNewClass) return [];
    const at = x(sample.time);
    const mark = svg("g", { class: sample.drifts ? "drift" : "" }, line("guide", at, TOP, at, bottom));
    if (at - captioned > CAPTION_PIXELS) {
      mark.append(caption(sample.drifts ? "drift" : "new class", at, TOP - 6, at > width - CAPTION_PIXELS / 2 ? "end" : "middle"));
      captioned = at;
    }
    return [mark];
  });
}
