// The box in which to type a label: a combobox over the classes.

import { html, wrappingName } from "./dom.js";
import { listed } from "./format.js";
import { optionsFor } from "./review-matching.js";

export class Picker {
  #options = [];
  #active = -1;
  #scheme;
  #pick;

  // `scheme` gives the classes and the mode. `pick` gets the chosen labels and the event, and `leave` takes the focus away.
  constructor({ scheme, pick, leave }) {
    [this.#scheme, this.#pick] = [scheme, pick];
    this.list = html("ul", {
      id: "review-options",
      class: "review-options",
      role: "listbox",
      "aria-label": "Classes",
      tabindex: -1,
      hidden: "",
      onmousedown: (event) => event.preventDefault(), // The box keeps the focus, and so the list stays open.
    });
    this.input = html("input", {
      role: "combobox",
      "aria-label": "Type a label",
      "aria-controls": this.list.id,
      "aria-autocomplete": "list",
      "aria-expanded": false,
      placeholder: "Type a label",
      autocomplete: "off",
      autocapitalize: "none",
      spellcheck: false,
      enterkeyhint: "done",
      maxlength: 256,
      dir: "auto",
      oninput: () => this.#open(),
      onclick: () => this.#open(),
      onblur: () => this.close(),
      onkeydown: (event) => {
        if (event.isComposing) return;
        if (event.key === "Escape") {
          this.clear();
          leave();
        } else if (event.key === "Enter" && !event.repeat) this.#enter(event);
        else if (event.key === "ArrowDown" || event.key === "ArrowUp") this.#step(event);
      },
    });
    this.element = html("div", { class: "review-picker" }, this.input, this.list);
  }

  clear(text = "") {
    this.input.value = text;
    this.close();
  }

  close() {
    this.list.hidden = true;
    this.input.ariaExpanded = false;
    this.#activate(-1);
  }

  // The options change only as the person types, and never with a poll.
  #open() {
    const scheme = this.#scheme();
    this.#options = optionsFor(this.input.value, scheme);
    const rows = this.#options.map(({ labels, fresh }, i) =>
      html(
        "li",
        { id: `review-option-${i}`, role: "option", onclick: (event) => this.#pick(labels, event) },
        wrappingName(listed(labels)),
        fresh.length > 0 && html("em", {}, labels.length > 1 ? ` New class: ${listed(fresh)}` : " New class"),
      ),
    );
    this.list.replaceChildren(...(rows.length ? rows : [html("li", { class: "muted" }, whyNone(this.input.value, scheme))]));
    this.list.hidden = false;
    this.input.ariaExpanded = true;
    this.list.scrollIntoView({ block: "nearest" });
    this.#activate(this.#options[0]?.isLikely ? 0 : -1);
  }

  // A guess, or a new class, takes one Enter to mark and another to choose.
  #enter(event) {
    if (!this.input.value.trim() && this.#active < 0) return;
    event.preventDefault();
    if (this.list.hidden) this.#open();
    else if (this.#active >= 0) this.#pick(this.#options[this.#active].labels, event);
    else if (this.#options.length) this.#activate(0);
  }

  #step(event) {
    event.preventDefault();
    if (this.list.hidden) this.#open();
    const size = this.#options.length;
    if (size) this.#activate(event.key === "ArrowDown" ? (this.#active + 1) % size : (Math.max(this.#active, 0) + size - 1) % size);
  }

  #activate(place) {
    this.#active = place;
    const rows = [...this.list.querySelectorAll("[role=option]")];
    rows.forEach((row, i) => (row.ariaSelected = i === place));
    if (place < 0) return this.input.removeAttribute("aria-activedescendant");
    this.input.setAttribute("aria-activedescendant", rows[place].id);
    rows[place].scrollIntoView({ block: "nearest" });
  }
}

function whyNone(typed, { isClosed, multiLabel }) {
  if (!typed.trim()) return "There is no class yet. Type the name of the first.";
  if (isClosed) return "No class matches, and model.allowed_labels allows no new one.";
  return `That is no name for a class.${multiLabel ? " For no label, choose “None applies”." : ""}`;
}
