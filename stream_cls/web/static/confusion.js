// Which labels are served for which. With many classes, the matrix keeps those that are confused most.

import { byId, empty, html, number, render, setText, wrappingName } from "./dom.js";
import { count } from "./format.js";

const MOST_ROWS = 10, MOST_NARROW_ROWS = 5, NARROW_PIXELS = 480;
const MOST_PAIRS = 6;
const OTHER = Symbol("any class that has no row");

export function showConfusion({ classes, quality, settings }) {
  // With one label a document, serving none is an abstention, which confuses nothing with anything.
  const confusion = quality.confusion.filter((cell) => settings.model.multi_label || cell.predicted !== null);
  const pairs = confusedPairs(confusion);
  const most = byId("confusion").clientWidth < NARROW_PIXELS ? MOST_NARROW_ROWS : MOST_ROWS;
  const labels = chooseRows(classes.map((each) => each.label), pairs, most);
  const scope = [
    labels.length < classes.length && `The ${labels.length} most confused of ${count(classes.length)} classes`,
    confusion.length < quality.confusion.length && "Answers only",
  ];
  setText("confusion-scope", confusion.length ? scope.filter(Boolean).join(" · ") : "");
  render("confusion", [labels, confusion], () =>
    confusion.length
      ? [html("div", { class: "matrix-frame" }, matrix(labels, confusion)), pairList(pairs)]
      : [empty("This needs answers that have since got a label.")],
  );
}

// Each pair's cells, with the commoner direction first. The pair with the most in both comes first.
function confusedPairs(confusion) {
  const mistakes = confusion.filter((cell) => cell.true !== cell.predicted);
  const pairs = Map.groupBy(mistakes, (cell) => JSON.stringify([cell.true, cell.predicted].map((label) => JSON.stringify(label)).sort()));
  return [...pairs.values()]
    .map((cells) => ({ cells, total: cells.reduce((sum, cell) => sum + cell.count, 0) }))
    .sort((a, b) => b.total - a.total);
}

// The two classes of a pair end up side by side.
function chooseRows(labels, pairs, most) {
  if (labels.length <= most) return labels;
  const confused = pairs.flatMap(({ cells: [cell] }) => [cell.true, cell.predicted]).filter((label) => label !== null);
  return [...new Set([...confused, ...labels])].slice(0, most);
}

function matrix(labels, confusion) {
  const rows = new Map(labels.map((label) => [label, new Map()]));
  for (const cell of confusion) {
    const column = cell.predicted === null || rows.has(cell.predicted) ? cell.predicted : OTHER;
    const row = rows.get(cell.true);
    row?.set(column, (row.get(column) ?? 0) + cell.count);
  }
  const extras = [OTHER, null].filter((column) => [...rows.values()].some((row) => row.has(column)));
  const columns = [...labels, ...extras];
  const named = (column) => (column === OTHER ? "other" : (column ?? "none"));
  const numbered = labels.length > 3;

  const head = columns.map((column, i) => {
    if (i >= labels.length) return html("th", { scope: "col", class: "extra" }, named(column));
    return html("th", { scope: "col", title: column }, numbered ? `${i + 1}` : wrappingName(column));
  });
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
    const heading = html("th", { scope: "row" }, html("div", {}, numbered && number(`${i + 1}`), wrappingName(label)));
    return html("tr", {}, heading, cells);
  });
  return html(
    "table",
    { class: "matrix", "--rows": labels.length },
    html("thead", {}, html("tr", {}, html("th", { scope: "col" }, "Label ↓ · served →"), head)),
    html("tbody", {}, body),
  );
}

function pairList(pairs) {
  const items = pairs.slice(0, MOST_PAIRS).map(({ cells, total }) => html("li", {}, ...describe(cells), number(count(total))));
  const list = items.length ? html("ol", {}, items) : empty("None among the recent labels.");
  return html("div", { class: "pairs" }, html("h3", {}, "Most confused, both ways together"), list);
}

// In multi-label mode a class may be missed with nothing served in its place, or served in the place of nothing.
function describe(cells) {
  const [cell, back] = cells;
  const remark = (...words) => html("span", { class: "muted" }, ...words);
  if (cell.true === null || cell.predicted === null) {
    const ways = cells.map((each) => `${count(each.count)} ${each.true === null ? "served needlessly" : "missed"}`);
    return [html("span", {}, wrappingName(cell.true ?? cell.predicted)), remark(ways.join(", "))];
  }
  const ways = back && `\u00a0×\u00a0${count(cell.count)}, the reverse\u00a0×\u00a0${count(back.count)}`;
  return [html("span", {}, wrappingName(cell.true)), remark("served as ", wrappingName(cell.predicted), ways)];
}
