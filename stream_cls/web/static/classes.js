// The table of classes, and the labels that text boxes suggest.

import { abstains } from "./accuracy.js";
import { byId, html, meter, render, setText, wrappingName } from "./dom.js";
import { DASH, count, percent } from "./format.js";

const MOST_ROWS = 200;

const table = byId("classes");
const filter = byId("class-filter");
const order = { key: "support", sign: -1 };
let classes = [];

export function showClasses(model) {
  classes = model.classes;
  render("known-labels", classes.map((each) => each.label), (labels) => labels.map((value) => html("option", { value })));
  setText("classes-note", abstains(model.settings) ? "Recall counts an abstention as a miss" : "");
  showRows();
}

function showRows() {
  const wanted = filter.value.trim().toLowerCase();
  const matching = classes.filter((each) => each.label.toLowerCase().includes(wanted)).sort(compare);
  render("class-rows", matching.slice(0, MOST_ROWS), (rows) => rows.map(row));
  table.parentElement.hidden = !matching.length;
  for (const button of table.tHead.querySelectorAll("button")) {
    const direction = order.sign > 0 ? "ascending" : "descending";
    button.parentElement.ariaSort = button.dataset.key === order.key ? direction : null;
  }
  setText("classes-empty", remark(matching.length));
}

function remark(matches) {
  if (!classes.length) return "A class appears with its first label.";
  if (!matches) return "No class matches.";
  return matches > MOST_ROWS ? `Sort or filter to see the other ${count(matches - MOST_ROWS)}.` : "";
}

// A missing figure comes last, whichever the direction.
function compare(one, other) {
  const [a, b] = [one[order.key], other[order.key]];
  if (a === null || b === null) return (a === null) - (b === null);
  return order.sign * (order.key === "label" ? a.localeCompare(b) : a - b);
}

function row(each) {
  const figure = (share) =>
    html("td", {}, share === null ? DASH : html("span", { class: "figure" }, meter(share), percent(share, 0)));
  return html(
    "tr",
    {},
    html("th", { scope: "row" }, wrappingName(each.label)),
    html("td", {}, count(each.labels_learned)),
    html("td", {}, count(each.support)),
    figure(each.precision),
    figure(each.recall),
  );
}

filter.addEventListener("input", showRows);
table.tHead.addEventListener("click", ({ target: { dataset: { key } } }) => {
  if (!key) return;
  Object.assign(order, { key, sign: key === order.key ? -order.sign : 1 });
  showRows();
});
