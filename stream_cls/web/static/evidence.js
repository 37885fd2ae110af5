// Shows what pushed a text toward and away from one class.

import { html, name, number } from "./dom.js";
import { signed } from "./format.js";

const STRONGEST = 5;
const SHADES = 8;

const side = (value) => (value > 0 ? "toward" : "away");

// Places count code points, not the UTF-16 units of a JavaScript string.
export function highlighted(text, contributions, wanted = "text") {
  const characters = [...text];
  const values = new Float64Array(characters.length);
  for (const { value, places } of contributions) {
    for (const { part, start, end } of places) {
      for (let i = start; part === wanted && i < end; i++) values[i] += value / places.length;
    }
  }
  const strongest = values.reduce((most, value) => Math.max(most, Math.abs(value)), Number.MIN_VALUE);
  const shades = values.map((value) => Math.round((SHADES * value) / strongest));
  const pieces = new DocumentFragment();
  for (let start = 0, end = 0; start < characters.length; start = end) {
    const shade = shades[start];
    while (shades[end] === shade) end++;
    const piece = characters.slice(start, end).join("");
    pieces.append(shade ? html("mark", { class: side(shade), "--share": Math.abs(shade) / SHADES }, piece) : piece);
  }
  return pieces;
}

// A word, its prefix and its pair with the text's edge lie in the same places, and read best as one.
function byPlace(contributions) {
  const groups = new Map();
  for (const { form, kind, value, places } of contributions) {
    const key = places.length ? JSON.stringify(places) : form;
    const group = groups.get(key) ?? { form, value: 0 };
    groups.set(key, { form: kind === "word" ? form : group.form, value: group.value + value });
  }
  return [...groups.values()].sort((a, b) => Math.abs(b.value) - Math.abs(a.value));
}

export function strongestPushes({ label, contributions }) {
  const pushes = byPlace(contributions);
  return Object.entries({ toward: "Toward", away: "Away from" }).map(([direction, words]) => {
    const items = pushes
      .filter(({ value }) => side(value) === direction && Math.abs(value) >= 0.005)
      .slice(0, STRONGEST)
      .map(({ form, value }) => html("li", {}, name(form), number(signed(value))));
    const list = items.length ? html("ol", {}, items) : html("p", { class: "muted" }, "Nothing");
    return html("div", { class: direction }, html("h3", { class: "name" }, `${words} `, name(label)), list);
  });
}
