// One document and the controls that label it. It decides nothing about which document that is.

import { html } from "./dom.js";
import { Item } from "./item.js";
import { Choices } from "./review-choices.js";
import { noteShown } from "./review-guards.js";
import { write } from "./review-lists.js";
import { Picker } from "./review-picker.js";
import { inTab } from "./review-storage.js";

const MOST_DRAFTS = 50;

export const NOTICES = {
  edited: "This document was just edited. Read it again.",
  changed: "This document or its label was just changed. Read it again.",
  gone: "This document has left your queue. It was labelled elsewhere, taken by someone else, or erased.",
  resolved: "This is no longer a mistake. It was corrected elsewhere, edited or erased.",
};

export const keyButton = (words, key, shortcut, onclick, more = {}) =>
  html("button", { "aria-keyshortcuts": shortcut, onclick, ...more }, html("span", {}, words), html("kbd", { "aria-hidden": true }, key));

export class Desk {
  item = new Item();
  #drafts = new Map(inTab.get("drafts")); // What was typed and checked but not sent, by document.
  #draftKey = null;
  #shown = null;

  // Each of `on` is called with the key or click as its last argument.
  constructor(scheme, on) {
    this.scheme = scheme;
    this.choices = new Choices(on.choose);
    this.picker = new Picker({ scheme, pick: on.pick, leave: () => this.focus() });
    this.save = keyButton("Save labels", "↵", "Enter", on.save, { class: "primary" });
    this.none = keyButton("None applies", "0", "0", (event) => on.label([], event));
    this.retract = keyButton("Take label back", "Del", "Delete", (event) => on.label(null, event));
    this.skip = keyButton("Skip", "→", "ArrowRight", on.skip);
    this.undo = keyButton("Undo", "⌫", "Backspace Control+Z", on.undo);
    this.notice = html("div", { class: "review-notice" }, html("p", {}), keyButton("Continue", "↵", "Enter", on.acknowledge, { class: "primary" }));
    this.controls = html("div", { class: "review-controls" }, this.picker.element, this.save, this.none, this.retract, this.skip, this.undo);
    this.element = html(
      "div",
      { class: "review-desk" },
      this.item.about,
      this.item.frame,
      this.item.footer,
      html("div", { class: "review-answers" }, this.choices.element, this.notice),
      this.controls,
    );
    addEventListener("pagehide", () => {
      this.#keepDraft();
      inTab.set("drafts", [...this.#drafts]);
    });
  }

  focus() {
    this.item.frame.focus({ preventScroll: true });
  }

  reveal() {
    const { top, bottom } = this.item.frame.getBoundingClientRect();
    if (top < 0 || bottom > innerHeight) this.element.scrollIntoView({ block: top < 0 ? "start" : "nearest" });
  }

  // Returns whether the frame's content changed. `message` is {text, button}, and shows if there is no review.
  show(list, review, message, isActive) {
    const scheme = this.scheme();
    const shown = JSON.stringify(review ? [list.name, review.id, review.revision, review.labels, review.notice ?? null, isActive] : message.text);
    const isNew = shown !== this.#shown;
    const hadFocus = this.element.contains(document.activeElement);
    this.#shown = shown;
    if (isNew) this.#replace(list, review, message, isActive);
    else if (review?.suggestions) this.choices.update(review, scheme);

    const canLabel = isActive && Boolean(review) && review.id !== null && !review.notice;
    this.element.classList.toggle("locked", !canLabel);
    for (const button of [this.save, this.none, this.retract]) button.ariaDisabled = !canLabel;
    this.skip.ariaDisabled = list.name === "mistakes" ? !review : !canLabel;
    this.notice.hidden = !review?.notice;
    this.save.hidden = this.none.hidden = !scheme.multiLabel;
    this.retract.hidden = list.name !== "mistakes";
    write(this.skip.firstChild, list.name === "mistakes" ? "Next" : "Skip");
    this.picker.input.readOnly = !isActive || !review;
    if (hadFocus && !(this.element.contains(document.activeElement) && document.activeElement.checkVisibility())) this.focus();
    if (isNew) noteShown();
    return isNew;
  }

  #replace(list, review, message, isActive) {
    this.#keepDraft();
    const draftKey = review && isActive ? JSON.stringify([list.name, review.id]) : null;
    const draft = this.#drafts.get(draftKey);
    if (draftKey !== this.#draftKey) this.picker.clear(draft?.typed);
    this.#draftKey = draftKey;
    write(this.notice.firstChild, NOTICES[review?.notice] ?? "");
    // The suggestions stay under the notice, so that no button moves.
    if (review && !review.suggestions) return this.item.showMessage("The text is no longer here.");
    this.choices.reset(this.scheme());
    if (!review) return this.item.showMessage(html("p", {}, message.text), message.button);
    this.item.show(review);
    this.choices.update(review, this.scheme());
    if (this.scheme().multiLabel) this.choices.check(draft?.checked ?? review.labels ?? review.served);
  }

  #keepDraft() {
    if (this.#draftKey === null) return;
    this.#drafts.delete(this.#draftKey);
    this.#drafts.set(this.#draftKey, { typed: this.picker.input.value, checked: this.choices.checked });
    if (this.#drafts.size > MOST_DRAFTS) this.#drafts.delete(this.#drafts.keys().next().value);
  }
}
