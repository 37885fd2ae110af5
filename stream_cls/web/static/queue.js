// The review panel. It shows one document of the queue or of the recent mistakes, and carries out keys and clicks.

import { describeFailure } from "./api.js";
import { byId, html } from "./dom.js";
import { input } from "./events.js";
import { count, listed } from "./format.js";
import * as log from "./review-actions.js";
import { Desk, NOTICES } from "./review-desk.js";
import { whyEmpty } from "./review-empty.js";
import { isSecondClick, noteCause, whyUnseen } from "./review-guards.js";
import { listenForKeys } from "./review-keys.js";
import { layOut } from "./review-layout.js";
import { complaint, excerpt, historyList, mistakeList, problemList, slowness, summary, write } from "./review-lists.js";
import { Mistakes } from "./review-mistakes.js";
import { inBrowser, inTab } from "./review-storage.js";
import { Waiting } from "./review-waiting.js";

const POLL_MILLISECONDS = 2000;
const IDLE_MILLISECONDS = 600_000; // Then the tab's documents go back to the team.
const NOTICED_MILLISECONDS = 5000;
const SPOKEN_CHARACTERS = 400;

const panel = byId("queue");
const lists = { waiting: new Waiting(), mistakes: new Mistakes() };
const { waiting, mistakes } = lists;
const desk = new Desk(scheme, { label, choose, pick, save, skip, acknowledge, undo: undoLast });
const parts = layOut(panel, desk);
const drawHistory = historyList(parts.history, undo);
const drawProblems = problemList(parts.problems, dismiss);
const drawMistakes = mistakeList(parts.mistakes, (place, event) => step(event, () => mistakes.select(place)));

let model = null;
let list = lists[inTab.get("list") ?? "waiting"];
let labeller = inTab.get("labeller"); // Null until the person starts, and while they pause.
let remark = ""; // Why the last key or click did nothing.
let latest = null; // The action of which the status line speaks.
let refusal = null; // The action that was last refused, until there has been time to notice.
let failure = "";
let lastUsed = Date.now();

export function showQueue(overview) {
  const isFirst = !model;
  model = overview;
  render();
  if (isFirst) refresh();
}

const isActive = () => model !== null && labeller !== null && !input.readOnly;

function scheme() {
  const allowed = model.settings.model.allowed_labels;
  // A class on probation is not listed yet, and must be as easy to give again as any other.
  const given = log.actions.filter(({ state, isUndone }) => !isUndone && (state === "sending" || state === "kept"));
  const names = [...model.classes.map((each) => each.label), ...given.flatMap(({ labels }) => labels ?? [])];
  const classes = [...new Set(allowed.length ? allowed : names)].sort();
  return { classes, multiLabel: input.multiLabel, isClosed: allowed.length > 0 };
}

// Polling

let isRefreshing = false;
let isDue = false;

async function refresh() {
  isDue = true;
  if (isRefreshing || !model) return;
  isRefreshing = true;
  while (isDue) {
    isDue = false;
    try {
      await Promise.all([waiting.refresh(), list === mistakes && mistakes.refresh()]);
      failure = "";
    } catch (error) {
      failure = describeFailure(error);
    }
    render();
  }
  isRefreshing = false;
}

setInterval(() => {
  if (labeller !== null && Date.now() - lastUsed > IDLE_MILLISECONDS) {
    setLabeller(null);
    say("Paused after ten idle minutes, so that others get your documents.");
  }
  if (!document.hidden) refresh();
}, POLL_MILLISECONDS);

document.addEventListener("visibilitychange", () => document.hidden || refresh());

log.changes.addEventListener("change", ({ detail: action }) => {
  if (log.isUnsent(action)) return;
  if (action.problem) refusal = action;
  else if (action === refusal) refusal = null;
  if (action === refusal || action === latest) announce(action.problem ? complaint(action) : summary(action));
  queueMicrotask(render);
  queueMicrotask(refresh);
});

// Drawing

function render() {
  if (!model) return;
  waiting.setClaiming(isActive() && list === waiting);
  const review = list.current;
  const isNew = desk.show(list, review, review ? null : emptyMessage(), isActive());
  if (isNew && isActive() && (review || !list.isLoading)) {
    announce(review ? (NOTICES[review.notice] ?? `Document: ${excerpt(review, SPOKEN_CHARACTERS)}`) : emptyMessage().text);
  }
  for (const [name, tab] of Object.entries(parts.tabs)) tab.ariaPressed = name === list.name;
  write(parts.tabs.waiting.lastChild, waiting.counts ? ` ${count(waiting.counts.waiting)}` : "");
  renderClasses();
  parts.start.hidden = isActive() || Boolean(input.readOnly);
  parts.started.hidden = !isActive();
  write(parts.who, labeller ?? "");
  write(parts.closed, input.readOnly ? `Nothing can be labelled here: ${input.readOnly}.` : "");
  renderStatus();
  desk.undo.ariaDisabled = !log.actions.some(log.canUndo);
  drawProblems(log.actions.filter(({ problem }) => problem));
  drawHistory(log.actions.toReversed());
  drawMistakes(mistakes);
  parts.mistakesBox.hidden = list !== mistakes || !mistakes.items.length;
  parts.historyBox.hidden = list === mistakes && !log.actions.length;
  parts.newer.hidden = !mistakes.newer;
  write(parts.newer, `Show ${mistakes.newer} more`);
}

function emptyMessage() {
  const [text, remedy] = whyEmpty(list, model, failure);
  const button = (words, act) => html("button", { onclick: (event) => step(event, act) }, words);
  if (remedy === "skipped") return { text, button: button("Show skipped documents", () => waiting.offerSkipped()) };
  return { text, button: remedy === "classes" && button("Show all classes", () => waiting.narrow(null)) };
}

function renderClasses() {
  const { narrow } = parts;
  const names = [...new Set([...model.classes.map((each) => each.label), ...(waiting.class === null ? [] : [waiting.class])])].sort();
  const isSame = narrow.length === names.length + 1 && names.every((name, i) => narrow[i + 1].value === name);
  narrow.hidden = list !== waiting || !names.length;
  if (document.activeElement === narrow) return; // Its menu may be open.
  if (!isSame) narrow.replaceChildren(new Option("All classes", ""), ...names.map((name) => new Option(name, name)));
  narrow.value = waiting.class ?? "";
}

let wasSlow = false;

function renderStatus() {
  const slow = slowness(log.actions);
  if (slow && !wasSlow) announce(slow);
  wasSlow = Boolean(slow);
  const trouble = [remark, refusal && complaint(refusal), slow || (list.current && failure)].filter(Boolean).join(" ");
  write(parts.status, trouble || (latest ? summary(latest) : ""));
  parts.status.classList.toggle("trouble", Boolean(trouble));
}

function announce(text) {
  parts.speech.append(html("p", {}, text));
  if (parts.speech.children.length > 5) parts.speech.firstChild.remove();
}

function say(text) {
  remark = text;
  announce(text);
  render();
}

// What the labeller does

// Carries out something that changes the document on screen.
function step(event, act) {
  [remark, lastUsed] = ["", Date.now()];
  if (Date.now() - refusal?.changed > NOTICED_MILLISECONDS) refusal = null;
  act();
  noteCause(event);
  render();
  desk.focus();
  desk.reveal();
  refresh();
}

// A key or click that cannot count is never dropped in silence.
function mayLabel(event) {
  if (!model) return false;
  const review = list.current;
  let why;
  if (input.readOnly) why = input.readOnly;
  else if (!isActive()) why = "give your name and start first";
  else if (!review) why = "no document was on screen";
  else if (review.notice) why = "the document has changed. Choose Continue first";
  else if (review.id === null) why = "this document came without an id, so its label cannot be changed";
  else why = whyUnseen(event, desk.item.frame);
  if (!why) return true;
  say(`Ignored: ${why}.`);
  if (isActive()) desk.reveal();
  else parts.name.focus();
  return false;
}

function label(labels, event) {
  if (!mayLabel(event)) return;
  const review = list.current;
  const asSet = (each) => JSON.stringify(each?.toSorted());
  if (asSet(labels) === asSet(review.labels)) return say(`It is labelled ${listed(labels)} already.`);
  step(event, () => {
    desk.picker.clear();
    log.label(list.name, review, labels, labeller);
    latest = log.actions.at(-1);
    list.remove();
  });
}

function choose(suggestion, event) {
  if (!mayLabel(event)) return;
  if (suggestion === undefined) return say(`Ignored: there is no suggestion ${event.key}.`);
  if (!input.multiLabel) return label([suggestion], event);
  desk.choices.toggle(suggestion);
  noteChecked();
}

function noteChecked() {
  remark = "";
  announce(`Checked: ${listed(desk.choices.checked)}`);
  render();
}

function pick(labels, event) {
  if (list.current?.notice && event.type === "keydown") return acknowledge(event);
  if (!input.multiLabel) return label(labels, event);
  if (!mayLabel(event)) return;
  desk.choices.check(labels);
  desk.picker.clear();
  desk.focus();
  noteChecked();
}

function save(event) {
  if (!mayLabel(event)) return;
  if (desk.picker.input.value.trim()) {
    desk.picker.input.focus();
    return say("Add the label that you typed, or clear it, before you save.");
  }
  const { checked } = desk.choices;
  if (checked.length) label(checked, event);
  else say("Check a label, or choose “None applies”.");
}

function skip(event) {
  if (list === mistakes) return step(event, () => mistakes.move(1));
  if (list.current?.notice === "gone") return acknowledge(event);
  if (!mayLabel(event)) return;
  step(event, () => {
    log.skip(list.name, list.current);
    latest = log.actions.at(-1);
    waiting.skip();
  });
}

function acknowledge(event) {
  step(event, () => list.acknowledge());
  if (desk.picker.input.value) desk.picker.input.focus();
}

function undoLast(event) {
  const action = log.actions.findLast(({ isUndone, isPassed }) => !isUndone && !isPassed);
  if (!action) return say("There is nothing to undo.");
  if (log.canUndo(action)) return undo(action, event);
  // The person means this one, so the good label before it must not go in its place.
  log.pass(action);
  say("That label was not accepted, so there is nothing to undo.");
}

function undo(action, event) {
  if (!isActive()) return mayLabel(event);
  step(event, () => {
    showList(action.list);
    latest = action;
    log.undo(action);
    list.restore(action.id, action.review);
  });
}

function dismiss(action) {
  latest = null;
  log.dismiss(action);
  desk.focus();
}

function showList(name) {
  if (name === list.name) return;
  list = lists[name];
  inTab.set("list", name);
  mistakes.startOver();
  waiting.setClaiming(isActive() && list === waiting);
}

function setLabeller(name) {
  labeller = name;
  inTab.set("labeller", name);
}

function showAlone(isAlone) {
  panel.classList.toggle("review-alone", isAlone);
  parts.alone.textContent = isAlone ? "Show the figures" : "Hide the figures";
  inTab.set("alone", isAlone);
}

parts.name.value = inBrowser.get("name") ?? "";
// Not on submit, since a double click is told by its first click. Enter in the box also clicks the button.
parts.start.lastChild.addEventListener("click", (event) => {
  event.preventDefault();
  if (!parts.start.reportValidity()) return;
  inBrowser.set("name", parts.name.value.trim());
  step(event, () => setLabeller(parts.name.value.trim()));
  desk.element.scrollIntoView();
});
parts.pause.addEventListener("click", (event) => {
  step(event, () => setLabeller(null));
  parts.start.lastChild.focus();
});
// Each of the two buttons takes the other's place, so a double click would press both.
parts.start.parentElement.addEventListener("click", (event) => event.detail > 1 && swallow(event), true);
for (const [name, tab] of Object.entries(parts.tabs)) tab.addEventListener("click", (event) => step(event, () => showList(name)));
parts.newer.addEventListener("click", (event) => step(event, () => mistakes.showNewer()));
parts.alone.addEventListener("click", (event) => step(event, () => showAlone(!panel.matches(".review-alone"))));
showAlone(Boolean(inTab.get("alone")));

// Arrow keys change a closed menu step by step, so only a pointer's choice ends the choosing.
let isPointing = false;
parts.narrow.addEventListener("change", () => {
  waiting.narrow(parts.narrow.value || null);
  if (isPointing) desk.focus();
  render();
  refresh();
});

for (const type of ["pointerdown", "keydown", "wheel"]) {
  panel.addEventListener(type, () => ([lastUsed, isPointing] = [Date.now(), type === "pointerdown"]), { capture: true, passive: true });
}

function swallow(event) {
  event.preventDefault();
  event.stopPropagation();
  desk.focus();
}

panel.addEventListener(
  "click",
  (event) => {
    if (!event.target.closest(".review-desk, .review-history") || !event.target.closest("button, [role=option]") || !isSecondClick(event)) return;
    swallow(event);
    say("Ignored: the second click of a double click.");
  },
  true,
);

listenForKeys(panel, isActive, () => ({
  digit: (event) => choose(desk.choices.labelFor(event.key), event),
  letter: (event) => (isActive() && list.current ? desk.picker.input.focus() : mayLabel(event)),
  undo: undoLast,
  Enter: list.current?.notice ? acknowledge : input.multiLabel && save,
  ArrowRight: skip,
  ArrowLeft: list === mistakes && ((event) => step(event, () => mistakes.move(-1))),
  Delete: list === mistakes && ((event) => label(null, event)),
  0: input.multiLabel && ((event) => label([], event)),
  "/": (event) => mayLabel(event) && desk.picker.input.focus(),
  ".": () => desk.item.nextMark(),
}));
