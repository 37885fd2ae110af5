// Which labels are served for which. With many classes, the matrix keeps those that are confused most.

import { byId, empty, html, name, number, setText, wrappingName } from "./dom.js";
import { count } from "./format.js";

const MOST_ROWS = 10;
const MOST_PAIRS = 6;
const OTHER = Symbol("any class that has no row");

export function showConfusion({ classes, quality: { confusion } }) {
  const box = byId("confusion");
  const mistakes = confusion.filter((pair) => pair.true !== pair.predicted);
  const labels = chooseRows(classes.map((each) => each.label), mistakes);
  const isPart = confusion.length && labels.length < classes.length;
  setText("confusion-scope", isPart ? `The ${labels.length} most confused of ${count(classes.length)} classes` : "");
  if (!confusion.length) return box.replaceChildren(empty("This needs answers that have since got a label."));

  const scrolled = box.firstElementChild?.scrollLeft;
  box.replaceChildren(html("div", { class: "matrix-frame" }, matrix(labels, confusion)), pairs(mistakes));
  box.firstElementChild.scrollLeft = scrolled;
}

// The mistakes come commonest first, so the two classes of a pair end up side by side.
function chooseRows(labels, mistakes) {
  if (labels.length <= MOST_ROWS) return labels;
  const confused = mistakes.flatMap((pair) => [pair.true, pair.predicted]).filter((label) => label !== null);
  return [...new Set([...confused, ...labels])].slice(0, MOST_ROWS);
}

function matrix(labels, confusion) {
  const rows = new Map(labels.map((label) => [label, new Map()]));
  for (const pair of confusion) {
    const column = pair.predicted === null || rows.has(pair.predicted) ? pair.predicted : OTHER;
    const row = rows.get(pair.true);
    row?.set(column, (row.get(column) ?? 0) + pair.count);
  }
  const extras = [OTHER, null].filter((column) => [...rows.values()].some((row) => row.has(column)));
  const columns = [...labels, ...extras];
  const named = (column) => (column === OTHER ? "other" : (column ?? "none"));
  const numbered = labels.length > 3;

  const head = columns.map((column, i) =>
    html(
      "th",
      { scope: "col", class: i < labels.length ? "name" : "extra", title: named(column) },
      numbered && i < labels.length ? `${i + 1}` : named(column),
    ),
  );
  const body = [...rows].map(([label, row], i) => {
    const total = [...row.values()].reduce((sum, each) => sum + each, 0);
    const cells = columns.map((column) => {
      const times = row.get(column) ?? 0;
      const attributes = {
        class: column === label ? "right" : "",
        title: `${label}, served as ${named(column)}: ${times}`,
        "--share": Math.sqrt(times / (total || 1)),
      };
      return html("td", attributes, times && count(times));
    });
    const heading = html("th", { scope: "row" }, numbered && number(`${i + 1}`), wrappingName(label));
    return html("tr", {}, heading, cells);
  });
  return html(
    "table",
    { class: "matrix", "--rows": labels.length },
    html("thead", {}, html("tr", {}, html("th", { scope: "col" }, "Label ↓ · served →"), head)),
    html("tbody", {}, body),
  );
}

function pairs(mistakes) {
  const items = mistakes.slice(0, MOST_PAIRS).map((pair) =>
    html(
      "li",
      {},
      name(pair.true ?? "no label"),
      html("span", { class: "name muted" }, ...(pair.predicted === null ? ["not served"] : ["served as ", name(pair.predicted)])),
      number(count(pair.count)),
    ),
  );
  const list = items.length ? html("ol", {}, items) : empty("None among the recent labels.");
  return html("div", { class: "pairs" }, html("h3", {}, "Commonest mistakes"), list);
}
