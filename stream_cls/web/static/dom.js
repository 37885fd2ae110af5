// Builds elements. A string always becomes a text node, so that users' text is never read as markup.

export const byId = (id) => document.getElementById(id);

export const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// An attribute named --x sets a custom property, and one named onx listens for the event x.
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("--")) element.style.setProperty(name, value);
    else if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else element.setAttribute(name, value);
  }
  element.append(...children.flat().filter(Boolean));
  return element;
}

export const meter = (share) => html("span", { class: "meter", "--share": share });

export const number = (text) => html("span", { class: "number" }, text);

export const name = (text) => html("span", { class: "name", title: text }, html("bdi", {}, text));

// A name that may wrap, and does so between the words of a label such as card_not_working.
export const wrappingName = (text) =>
  html("bdi", { class: "wrapping" }, ...text.split(/(?<=[_/.])/).flatMap((part) => [part, html("wbr", {})]));

export const empty = (text) => html("p", { class: "empty" }, text);

// Writing the same text again would make a screen reader repeat it.
export function setText(id, text) {
  if (byId(id).textContent !== text) byId(id).textContent = text;
}

export const facts = (figures) => figures.map(([term, value]) => html("div", {}, html("dt", {}, term), html("dd", {}, value)));

const rendered = new Map();

// Builds an element's children again only when their data has changed, so that a selection in them lasts.
export function render(id, data, build) {
  const key = JSON.stringify(data);
  if (rendered.get(id) !== key) byId(id).replaceChildren(...build(data).filter(Boolean));
  rendered.set(id, key);
}

let toastTimer;

export function toast(text) {
  byId("toast").textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => setText("toast", ""), 4000);
}
