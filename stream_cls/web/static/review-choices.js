// The numbered suggestions. Once a document is on screen they keep their places: a poll changes only their figures,
// and fills places that are still free.

import { html, number, wrappingName } from "./dom.js";
import { percent } from "./format.js";

const KEYED = 9;
const KEYED_ON_A_PHONE = 5; // More would push the text or the controls off the screen.

export class Choices {
  element = html("div", { class: "review-choices", role: "group", "aria-label": "Suggested labels" });
  #buttons = new Map(); // By label.
  #isMulti = false;
  #keyed = KEYED;
  #choose;

  constructor(choose) {
    this.#choose = choose;
  }

  get checked() {
    return [...this.#buttons].filter(([, button]) => button.ariaChecked === "true").map(([label]) => label);
  }

  reset({ multiLabel, classes }) {
    this.#isMulti = multiLabel;
    this.#keyed = matchMedia("(max-width: 560px)").matches ? KEYED_ON_A_PHONE : KEYED;
    this.#buttons.clear();
    this.element.replaceChildren();
    // The columns follow from all the classes, so that they are the same for each document.
    this.element.style.setProperty("--letters", Math.max(0, ...classes.map((label) => label.length)));
  }

  update({ suggestions, labels }, { classes }) {
    const probabilities = new Map(suggestions.map(({ label, probability }) => [label, probability]));
    for (const label of [...probabilities.keys(), ...classes]) if (this.#buttons.size < this.#keyed) this.#add(label);
    for (const [label, button] of this.#buttons) {
      const probability = probabilities.get(label);
      button.style.setProperty("--share", probability ?? 0);
      button.lastChild.textContent = probability === undefined ? "" : percent(probability, 0);
      button.ariaCurrent = !this.#isMulti && labels?.[0] === label;
    }
  }

  check(labels) {
    for (const label of labels) this.#add(label).ariaChecked = true;
  }

  toggle(label) {
    const button = this.#buttons.get(label);
    button.ariaChecked = button.ariaChecked !== "true";
  }

  labelFor(digit) {
    return [...this.#buttons.keys()].slice(0, this.#keyed)[digit - 1];
  }

  #add(label) {
    if (this.#buttons.has(label)) return this.#buttons.get(label);
    const key = this.#buttons.size < this.#keyed && `${this.#buttons.size + 1}`;
    const button = html(
      "button",
      {
        onclick: (event) => this.#choose(label, event),
        ...(key && { "aria-keyshortcuts": key }),
        ...(this.#isMulti && { role: "checkbox", "aria-checked": false }),
      },
      key && html("kbd", { "aria-hidden": true }, key),
      wrappingName(label),
      number(""),
    );
    this.#buttons.set(label, button);
    this.element.append(button);
    return button;
  }
}
