// What a typed label may mean. A class is made only by choosing the option that says so, never by a typo.

import { SEPARATORS } from "./events.js";

const MOST_OPTIONS = 30;

const folded = (label) => label.normalize("NFKC").toLowerCase().replace(/\s+/g, " ").trim();
const wordsOf = (label) => folded(label).split(/[\s_./-]+/).filter(Boolean);

// Returns options of the form {labels, fresh, isLikely}, best first. `fresh` are those of its labels that are no class yet.
export function optionsFor(typed, { classes, multiLabel, isClosed }) {
  const text = typed.trim();
  if (!text) return classes.map((label) => ({ labels: [label], fresh: [], isLikely: false }));
  const known = (label) => classes.find((each) => each === label) ?? classes.find((each) => folded(each) === folded(label));
  const [exact, words, joined] = [known(text), wordsOf(text), wordsOf(text).join(" ")];
  const rank = (label) => {
    const whole = wordsOf(label).join(" ");
    if (label === exact) return 0;
    if (!joined) return Infinity;
    if (whole.startsWith(joined)) return 1;
    if (words.every((word) => whole.includes(word))) return 2;
    return isNear(joined, whole) ? 3 : Infinity;
  };
  const options = classes
    .map((label) => ({ label, rank: rank(label) }))
    .filter(({ rank }) => rank < Infinity)
    .sort((a, b) => a.rank - b.rank || a.label.length - b.label.length)
    .slice(0, MOST_OPTIONS)
    .map(({ label, rank }) => ({ labels: [label], fresh: [], isLikely: rank < 3 }));
  if (exact || /^[[{]/.test(text)) return options; // The worker would read that as a list, not as a name.

  const parts = (multiLabel ? text.split(SEPARATORS) : [text]).map((part) => part.trim()).filter(Boolean);
  const labels = [...new Set(parts.map((part) => known(part) ?? part))];
  const fresh = labels.filter((label) => !known(label));
  if (!labels.length || (fresh.length && isClosed)) return options;
  return fresh.length ? [...options, { labels, fresh, isLikely: false }] : [{ labels, fresh, isLikely: true }];
}

// Levenshtein's distance is at most 1, or 2 from five characters on.
function isNear(typed, label) {
  const most = typed.length < 5 ? 1 : 2;
  if (Math.abs(typed.length - label.length) > most) return false;
  let row = Array.from({ length: label.length + 1 }, (_, j) => j);
  for (let i = 0; i < typed.length; i++) {
    const next = [i + 1];
    for (let j = 0; j < label.length; j++) next.push(Math.min(next[j] + 1, row[j + 1] + 1, row[j] + (typed[i] !== label[j])));
    row = next;
  }
  return row.at(-1) <= most;
}
