// What the model has been answering, and how sure it was. Neither needs a label.

import { empty, html, meter, number, render, setText, wrappingName } from "./dom.js";
import { count, counted, percent } from "./format.js";

const MOST_ROWS = 100;

export function showMix({ recent, settings }, { group }) {
  const { predictions, mix, without_label: unlabelled } = recent;
  const isMulti = settings.model.multi_label;
  setText("mix-scope", predictions ? `${group ? "This worker's" : "The"} last ${counted(predictions, "prediction")}` : "");
  setText("estimate", percent(recent.estimated_accuracy));
  setText("estimate-meaning", `estimated accuracy: the mean confidence of ${isMulti ? "each answer's first label" : "the answers"}`);
  render("mix", recent, () => {
    if (!predictions) return [empty("This starts with the first document, and needs no label.")];
    const row = (title, times, kind = "") =>
      html("li", { class: kind }, title, meter(times / predictions), number(percent(times / predictions)));
    return [
      unlabelled && row(isMulti ? "no label" : "no answer", unlabelled, "rest"),
      ...mix.slice(0, MOST_ROWS).map(({ label, count: times }) =>
        label === null ? row("former classes", times, "rest") : row(wrappingName(label), times),
      ),
      mix.length > MOST_ROWS && html("li", { class: "rest" }, `and ${count(mix.length - MOST_ROWS)} more`),
    ];
  });
}
