// The review queue and the recent mistakes. The list holds still under the pointer or the keyboard.

import { byId, setText } from "./dom.js";
import { itemElement } from "./item.js";

const MOST_ITEMS = 20;
const STEPS = { j: 1, k: -1, ArrowDown: 1, ArrowUp: -1 };

const list = byId("items");
const tabs = [...byId("queue").querySelectorAll("[data-list]")];
const elements = new Map(); // Of the items on show, by their numbers.
const settled = new Set(); // Numbers of items that were labelled here, until the worker drops them too.
let lists = { reviews: [], mistakes: [] };
let shown = null;
let classes = [];
let reviewsAreOn = true;

export function showQueue(model, { reviews, mistakes }) {
  lists = { reviews, mistakes };
  classes = model.classes.map((each) => each.label);
  reviewsAreOn = model.settings.review.share > 0;
  shown ??= reviewsAreOn ? "reviews" : "mistakes";
  const present = new Set([...reviews, ...mistakes].map((item) => item.number));
  for (const each of settled) if (!present.has(each)) settled.delete(each);
  render();
}

const open = (name) => lists[name].filter((item) => !settled.has(item.number));

function render() {
  const held = elements.size > 0 && list.matches(":hover, :focus-within");
  if (!held) {
    elements.clear();
    list.replaceChildren();
  }
  for (const item of open(shown ?? "reviews")) {
    if (elements.has(item.number) || elements.size >= MOST_ITEMS) continue;
    elements.set(item.number, itemElement(item, classes, (send) => settle(item, send)));
    list.append(elements.get(item.number));
  }
  if (list.firstElementChild) list.firstElementChild.tabIndex = 0;
  for (const tab of tabs) {
    tab.ariaPressed = tab.dataset.list === shown;
    tab.querySelector(".count").textContent = open(tab.dataset.list).length || "";
  }
  byId("held").hidden = !held;
  setText("queue-empty", elements.size ? "" : whyEmpty());
}

function whyEmpty() {
  if (shown === "mistakes") return "An answer appears here when its label turns out to differ.";
  if (reviewsAreOn) return "No document is waiting for a label.";
  return "The review queue is off. Set review.share and give --review a sink to turn it on.";
}

async function settle(item, send) {
  if (settled.has(item.number)) return;
  settled.add(item.number);
  const element = elements.get(item.number);
  if (!(await send())) return settled.delete(item.number);
  if (element.matches(":focus-within")) (element.nextElementSibling ?? element.previousElementSibling)?.focus();
  element.remove();
  elements.delete(item.number);
  render();
}

for (const tab of tabs) {
  tab.addEventListener("click", () => {
    shown = tab.dataset.list;
    elements.clear();
    render();
  });
}

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  const item = target.closest(".item");
  const isTyping = target.matches("input, textarea");
  if (key === "Escape" && item) return isTyping ? item.focus() : target.blur();
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;

  if (key in STEPS && (item || !key.startsWith("Arrow"))) {
    event.preventDefault();
    const next = STEPS[key] > 0 ? item?.nextElementSibling : item?.previousElementSibling;
    (item ? next : list.firstElementChild)?.focus();
  }
  const control = [...(item?.querySelectorAll("[data-key]") ?? [])].find((each) => each.dataset.key === key);
  if (control && !event.repeat) { // A key that is held down must not label one document after another.
    event.preventDefault();
    if (control.matches("input")) control.focus();
    else control.click();
  }
});
