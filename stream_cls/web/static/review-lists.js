// The lists beside the document: what the labeller did, what went wrong, and the recent mistakes.

import { html } from "./dom.js";
import { counted, listed } from "./format.js";
import { canUndo, isUnsent } from "./review-actions.js";

const SLOW_MILLISECONDS = 1500;
const EXCERPT = 120;

const sentence = (text) => text.replace(/^./, (first) => first.toUpperCase()).replace(/(?<!\.)$/, ".");

export const excerpt = ({ title, text }, size = EXCERPT) => `${title ?? ""} ${text?.slice(0, size) ?? ""}`.trim().slice(0, size);

const labelsOf = ({ labels }) => (labels.length ? listed(labels) : "none applies");

// Only a label that the worker has learned is called labelled.
export function summary(action) {
  const { state, labels, isUndone, detail } = action;
  if (labels === undefined) return isUndone ? "Skip undone" : "Skipped";
  if (isUndone) return `${state === "undone" ? "Undone" : "Undoing"}: ${labels ? labelsOf(action) : "taking the label back"}`;
  if (labels === null) return { sending: "Taking the label back", refused: "Label not taken back" }[state] ?? "Label taken back";
  if (state === "kept") return `Kept: ${labelsOf(action)}. ${sentence(detail)}`;
  return `${{ sending: "Sending", learned: "Labelled", refused: "Not accepted" }[state]}: ${labelsOf(action)}`;
}

const failed = (action) => (action.state === "refused" ? summary(action) : "Not undone");

export const complaint = (action) => `${failed(action)}. ${sentence(action.problem)}`;

export function slowness(actions) {
  const unsent = actions.filter(isUnsent);
  if (!unsent.some(({ changed }) => Date.now() - changed > SLOW_MILLISECONDS)) return "";
  const why = unsent.find(({ delay }) => delay)?.delay ?? "The worker is slow.";
  return `${counted(unsent.length, "label")} still to confirm. ${why} This browser keeps trying.`;
}

// Keeps each item's element from one call to the next, so that the focus and a click in progress survive.
function keyedList(element, make, update = () => {}) {
  let rows = new Map();
  return (items, ...rest) => {
    const old = rows;
    rows = new Map(items.map((item) => [item, old.get(item) ?? make(item)]));
    for (const [item, row] of old) if (!rows.has(item)) row.remove();
    [...rows].forEach(([item, row], i) => {
      if (element.children[i] !== row) element.insertBefore(row, element.children[i] ?? null);
      update(row, item, ...rest);
    });
  };
}

export function write(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

const documentOf = ({ review, id }) => (review ? excerpt(review) : id);

export function historyList(element, undo) {
  const make = (action) =>
    html(
      "li",
      {},
      html("span", { class: "review-summary" }),
      html("bdi", { class: "muted" }, documentOf(action)),
      html("button", { class: "review-link", "aria-label": `Undo for ${documentOf(action)}`, onclick: (event) => undo(action, event) }, "Undo"),
    );
  return keyedList(element, make, (row, action) => {
    row.dataset.state = action.state;
    write(row.firstChild, summary(action));
    row.lastChild.hidden = !canUndo(action);
  });
}

export const problemList = (element, dismiss) =>
  keyedList(element, (action) =>
    html(
      "li",
      {},
      html("strong", {}, failed(action)),
      html("bdi", { class: "muted" }, documentOf(action)),
      html("span", {}, sentence(action.problem)),
      html("button", { class: "review-link", onclick: () => dismiss(action) }, "Dismiss"),
    ),
  );

export function mistakeList(element, select) {
  const make = (place) =>
    html("li", {}, html("button", { onclick: (event) => select(place, event) }, html("span", {}), html("bdi", { class: "muted" })));
  const draw = keyedList(element, make, ({ firstChild: button }, place, { items, current }) => {
    const mistake = items[place];
    write(button.firstChild, mistake.labels ? `${listed(mistake.labels)}, served ${listed(mistake.served)}` : "No longer listed");
    write(button.lastChild, excerpt(mistake));
    button.ariaCurrent = mistake === current;
  });
  return (mistakes) => draw([...mistakes.items.keys()], mistakes);
}
