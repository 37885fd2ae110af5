// The box in which to try a text, and to teach its label. Its answer is always of the text that it holds.

import { ask, describeFailure } from "./api.js";
import { byId, html, meter, number, setText, toast, wrappingName } from "./dom.js";
import { eventOf, input, parseLabels } from "./events.js";
import { highlighted, strongestPushes } from "./evidence.js";
import { listed, percent } from "./format.js";
import { sendLabel } from "./review-actions.js";
import { complaint, summary } from "./review-lists.js";
import { holder, inBrowser } from "./review-storage.js";

const TYPING_MILLISECONDS = 200;
const REFRESH_MILLISECONDS = 3000; // A model that keeps learning would otherwise be asked at every poll.

const box = byId("trial-text");
const form = byId("teach");
let latest = 0; // Replies may come out of order, and only the last question's counts.
let timer;
let taught = null; // The text last taught, with its id and labels, so that teaching it again is a correction.
let isTeaching = false;
let model = null; // Changes with all that bears on an answer.
let answer = null; // Of which model, and when. Null while one is awaited.
let chosen = null; // The class that the user has asked about.

export function showTrial({ model_version, serving, settings, quality }) {
  form.hidden = Boolean(input.readOnly);
  form.label.placeholder = input.multiLabel ? "Labels, with commas" : "The right label";
  const isFirst = model === null;
  model = JSON.stringify([model_version, serving, settings, quality.abstain_below]);
  if (isFirst || (answer && answer.model !== model && performance.now() >= answer.refreshAt)) explain();
}

async function explain() {
  const [question, text, asked] = [++latest, box.value, model];
  answer = null;
  if (!text.trim()) return show("");
  if (asked === null) return; // The input's field names are not known yet.
  try {
    const event = eventOf({ text });
    const [prediction, explanation] = await Promise.all([ask("predict", event), ask("explain", event)]);
    if (question !== latest) return;
    show(verdict(prediction, explanation), text, explanation.classes);
    answer = { model: asked, refreshAt: explanation.classes.length ? performance.now() + REFRESH_MILLISECONDS : 0 };
  } catch (error) {
    if (question !== latest) return;
    show(describeFailure(error));
    answer = { model: error.status < 500 ? asked : null, refreshAt: 0 }; // A refused text stays refused.
  }
}

function verdict({ label, labels, rule }, { classes, known_words: knownWords }) {
  const said = listed(labels ?? [label]);
  if (rule) return `The rule ${rule} answers ${said}.`;
  if (!classes.length) return "Nothing is learned yet. Teach it a label.";
  if (knownWords) return label === null ? "The model abstains." : `The model answers ${said}.`;
  const unknown = "The model knows no word of this text";
  if (label === null) return `${unknown}, and abstains.`;
  const isEncoded = classes.some((each) => each.contributions.some(({ kind }) => kind === "encoder"));
  return `${unknown}, so its answer, ${said}, ${isEncoded ? "rests on the encoder" : "is only a guess"}.`;
}

function show(words, text = "", classes = []) {
  setText("verdict", words);
  byId("trial-empty").hidden = Boolean(words);
  const hadFocus = byId("ranking").contains(document.activeElement);
  const buttons = classes.map(({ label, probability }, i) => {
    const onclick = () => {
      chosen = label;
      choose(i);
    };
    return html("button", { onclick }, wrappingName(label), meter(probability), number(percent(probability)));
  });
  function choose(i) {
    buttons.forEach((button, k) => (button.ariaPressed = k === i));
    byId("evidence").replaceChildren(...(classes[i] ? [highlighted(text, classes[i].contributions)] : []));
    byId("pushes").replaceChildren(...(classes[i] ? strongestPushes(classes[i]) : []));
  }
  byId("ranking").replaceChildren(...buttons);
  const kept = Math.max(classes.findIndex((each) => each.label === chosen), 0);
  choose(kept);
  if (hadFocus) buttons[kept]?.focus({ preventScroll: true });
}

box.addEventListener("input", () => {
  latest++;
  answer = chosen = null;
  show(box.value.trim() ? "Asking…" : "");
  clearTimeout(timer);
  timer = setTimeout(explain, TYPING_MILLISECONDS);
});

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const [typed, labels] = [form.label.value, parseLabels(form.label.value)];
  if (isTeaching) return;
  if (!box.value.trim()) return box.focus();
  if (!labels.length) return form.label.focus();
  if (taught?.text !== box.value) {
    const id = `page-${crypto.getRandomValues(new BigUint64Array(1))[0].toString(16)}`;
    taught = { id, text: box.value, before: null, settled: 0 };
  }
  isTeaching = true;
  const isAccepted = await teach(labels);
  isTeaching = false;
  if (isAccepted && form.label.value === typed) form.reset();
  if (isAccepted && answer) answer.refreshAt = 0;
});

// The browser stores no text, so unlike a label of the queue's this one does not outlive the tab.
async function teach(labels) {
  const { id, text, before, settled } = taught;
  const request = { holder, request: `${settled}`, labeller: inBrowser.get("name") ?? "", id, text, before, labels };
  let reply;
  do {
    toast(summary({ state: "sending", labels }));
    reply = await sendLabel(request);
  } while (reply.status === "sent");
  const { status: state, detail } = reply;
  const isAccepted = state === "learned" || state === "kept";
  if (state !== "failed") taught.settled++;
  if (isAccepted) taught.before = labels;
  if (isAccepted) toast(summary({ state, labels, detail }));
  else toast(state === "failed" ? detail : complaint({ state, labels, problem: detail }));
  return isAccepted;
}
