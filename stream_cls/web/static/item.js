// One document of the queue, with the ways to label it. Each of those names its key in `data-key`.

import { html } from "./dom.js";
import { input, parseLabels, retract, sendLabels } from "./events.js";
import { listed, percent } from "./format.js";

const MOST_CHOICES = 4;
const REASONS = { uncertain: "Among the least sure", random: "Drawn at random" };

// `settle` is handed a function that sends an event, and resolves to whether it was appended.
export function itemElement(item, classes, settle) {
  const labels = (list) => html("bdi", {}, listed(list));
  const served = item.served.length ? ["served ", labels(item.served), ` at ${percent(item.confidence, 0)}`] : ["not answered"];
  const cause = item.reason === "mistake" ? ["Labelled ", labels(item.labels)] : [REASONS[item.reason]];
  const whyNot = input.readOnly ?? (item.id === null ? "it has no id" : null);
  return html(
    "li",
    { class: "item", tabindex: -1 },
    html("p", { class: "text", dir: "auto" }, item.title && html("strong", {}, `${item.title} `), item.text),
    html("p", { class: "muted name" }, cause, ", ", served, item.id !== null && ` · ${item.id}`),
    whyNot ? html("p", { class: "muted" }, `Cannot be labelled here: ${whyNot}.`) : choices(item, classes, settle),
  );
}

function choices(item, classes, settle) {
  const label = (labels) => settle(() => sendLabels({ id: item.id }, labels));
  const button = (key, text, onclick) =>
    html("button", { class: "name", "data-key": key, tabindex: -1, title: text, onclick }, html("kbd", {}, key), text);
  const other = html("input", {
    list: "known-labels",
    placeholder: "Other…",
    "aria-label": "Other label",
    "data-key": "o",
    tabindex: -1,
    onkeydown({ key, isComposing }) {
      const labels = parseLabels(other.value);
      if (key === "Enter" && !isComposing && labels.length) label(labels);
    },
  });
  return html(
    "div",
    { class: "choices" },
    candidates(item, classes).map((labels, i) => button(`${i + 1}`, listed(labels), () => label(labels))),
    other,
    item.reason === "mistake" && button("x", "Take back", () => settle(() => retract(item.id))),
  );
}

// What was served, then the runners-up, then the other classes if they are few. Never the present label.
function candidates(item, classes) {
  const singles = [...item.suggestions, ...(classes.length <= MOST_CHOICES ? classes : [])];
  const lists = [...(item.served.length ? [item.served] : []), ...singles.map((label) => [label])];
  const distinct = new Map(lists.map((labels) => [JSON.stringify(labels), labels]));
  distinct.delete(JSON.stringify(item.labels));
  return [...distinct.values()].slice(0, MOST_CHOICES);
}
