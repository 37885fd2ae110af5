// The box in which to try a text, and to teach its label.

import { ask, describeFailure } from "./api.js";
import { byId, html, meter, name, number, setText } from "./dom.js";
import { eventOf, input, parseLabels, sendLabels } from "./events.js";
import { highlighted, strongestPushes } from "./evidence.js";
import { listed, percent } from "./format.js";

const TYPING_MILLISECONDS = 200;

const box = byId("trial-text");
const form = byId("teach");
let latest = 0; // Replies may come out of order, and only the last question's counts.
let timer;
let taught = null; // The text last taught, with its id, so that teaching it again is a correction.
let version = null;
let awaitsLearning = false;

export function showTrial(model) {
  form.hidden = Boolean(input.readOnly);
  form.label.placeholder = input.multiLabel ? "The right labels, parted by commas" : "The right label";
  if (awaitsLearning && model.model_version !== version) {
    awaitsLearning = false;
    explain();
  }
  version = model.model_version;
}

async function explain() {
  const [question, text] = [++latest, box.value];
  if (!text.trim()) return show("");
  try {
    const event = eventOf({ text });
    const [prediction, { classes }] = await Promise.all([ask("predict", event), ask("explain", event)]);
    if (question === latest) show(verdict(prediction, classes), text, classes);
  } catch (error) {
    if (question === latest) show(describeFailure(error));
  }
}

function verdict({ label, labels, rule }, classes) {
  if (rule) return `The rule ${rule} answers ${listed(labels ?? [label])}.`;
  if (!classes.length) return "Nothing is learned yet. Teach it a label.";
  return label === null ? "The model abstains." : `The model answers ${listed(labels ?? [label])}.`;
}

function show(words, text = "", classes = []) {
  setText("verdict", words);
  byId("trial-empty").hidden = Boolean(words);
  const buttons = classes.map((each, i) =>
    html("button", { onclick: () => choose(i) }, name(each.label), meter(each.probability), number(percent(each.probability))),
  );
  function choose(chosen) {
    buttons.forEach((button, i) => (button.ariaPressed = i === chosen));
    const explained = classes[chosen];
    byId("evidence").replaceChildren(...(explained ? [highlighted(text, explained.contributions)] : []));
    byId("pushes").replaceChildren(...(explained ? strongestPushes(explained) : []));
  }
  byId("ranking").replaceChildren(...buttons);
  choose(0);
}

box.addEventListener("input", () => {
  clearTimeout(timer);
  timer = setTimeout(explain, TYPING_MILLISECONDS);
});

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const labels = parseLabels(form.label.value);
  if (!box.value.trim()) return box.focus();
  if (!labels.length) return form.label.focus();
  if (taught?.text !== box.value) {
    taught = { id: `page-${crypto.getRandomValues(new BigUint64Array(1))[0].toString(16)}`, text: box.value };
  }
  if (await sendLabels(taught, labels)) {
    form.reset();
    awaitsLearning = true;
  }
});
