// The document on screen, with its evidence marked. Its frame has one height, so that the controls under it stay put.

import { ask } from "./api.js";
import { html } from "./dom.js";
import { highlighted } from "./evidence.js";
import { listed, percent } from "./format.js";

// A document that has HTML is shown as the model reads it.
export const asRead = (review) => ({ ...review, ...review.visible });

const REASONS = { uncertain: "Among the least sure", random: "Drawn at random" };
const EXPLAIN_MILLISECONDS = 250; // A document that is labelled sooner costs the worker no explanation.
const STRONGEST = 10;

export class Item {
  about = html("p", { id: "review-about", class: "review-about muted" });
  frame = html("div", { id: "review-text", class: "review-text", role: "region", "aria-label": "Document", "aria-describedby": "review-about", tabindex: 0 });
  #legend = html("p", { class: "muted" });
  #next = html("button", { class: "review-link", "aria-keyshortcuts": ".", onclick: () => this.nextMark() }, "Next evidence");
  #whole = html("button", { class: "review-link", "aria-controls": "review-text", onclick: () => this.#open(!this.#isOpen) });
  footer = html("div", { class: "review-evidence" }, this.#legend, this.#next, this.#whole);
  #review = null;
  #marks = [];
  #isOpen = false;

  constructor() {
    new ResizeObserver(() => this.#offerControls()).observe(this.frame);
  }

  show(review) {
    const parts = Object.entries({ ...review.fields, title: review.title, text: review.text })
      .filter(([, text]) => text)
      .map(([part, text]) => ({ part, text, element: html("span", {}, text) }));
    const lines = parts.map(({ part, element }) =>
      part === "title" || part === "text"
        ? html("p", { class: `review-part-${part}`, dir: "auto" }, element)
        : html("p", { class: "review-field" }, html("bdi", { class: "muted" }, `${part}: `), element),
    );
    this.#fill(review, lines.length ? lines : [html("p", { class: "empty" }, "This document has no text.")]);
    this.about.replaceChildren(...describe(review));
    if (review.id !== null) setTimeout(() => this.#review === review && this.#explain(review, parts), EXPLAIN_MILLISECONDS);
  }

  showMessage(...children) {
    this.#fill(null, [html("div", { class: "empty" }, ...children)]);
    this.about.replaceChildren();
  }

  // Goes round the strongest marks, which in a long text may lie far apart.
  nextMark() {
    if (!this.#marks.length) return;
    this.frame.querySelector(".found")?.classList.remove("found");
    const mark = this.#marks.shift();
    this.#marks.push(mark);
    mark.classList.add("found");
    if (this.#isOpen) return mark.scrollIntoView({ block: "center" });
    this.frame.scrollTop += mark.getBoundingClientRect().top - this.frame.getBoundingClientRect().top - this.frame.clientHeight / 2;
  }

  #fill(review, children) {
    [this.#review, this.#marks] = [review, []];
    this.frame.replaceChildren(...children);
    this.#legend.replaceChildren();
    this.#open(false);
    this.frame.scrollTop = 0;
  }

  #open(isOpen) {
    this.#isOpen = isOpen;
    this.frame.classList.toggle("open", isOpen);
    this.#whole.textContent = isOpen ? "Show less" : "Show all";
    this.#whole.ariaExpanded = isOpen;
    this.#offerControls();
  }

  #offerControls() {
    const isLong = this.#isOpen || this.frame.scrollHeight > this.frame.clientHeight;
    this.#whole.hidden = !isLong;
    this.#next.hidden = !isLong || !this.#marks.length;
  }

  async #explain(review, parts) {
    const explanation = await ask("reviews/explain", { id: review.id, revision: review.revision }).catch(() => null);
    if (this.#review !== review) return;
    if (!explanation) return this.#legend.replaceChildren("The evidence could not be fetched.");
    const [leading] = explanation.classes;
    if (!leading) return;
    for (const { part, text, element } of parts) element.replaceChildren(highlighted(text, leading.contributions, part));
    const share = (mark) => mark.style.getPropertyValue("--share");
    const marks = [...this.frame.querySelectorAll("mark")].sort((a, b) => share(b) - share(a));
    this.#marks = marks.slice(0, STRONGEST);
    const sample = (side, words) => html("mark", { class: side, "--share": 0.6 }, words);
    if (!marks.length) this.#legend.replaceChildren("No word of it tells the model anything.");
    else this.#legend.replaceChildren(sample("toward", "For"), " and ", sample("away", "against"), " ", html("bdi", {}, leading.label));
    this.#offerControls();
  }
}

function describe({ id, reason, served, confidence, labels, labeller }) {
  const named = (text) => html("bdi", {}, text);
  const cause = labels ? ["Labelled ", named(listed(labels)), ...(labeller ? [" by ", named(labeller)] : [])] : [REASONS[reason] ?? "Its label was taken back"];
  const answer = served.length ? ["served ", named(listed(served)), ` at ${percent(confidence, 0)}`] : ["served no label"];
  return [...cause, " · ", ...answer, ...(id === null ? [] : [" · ", html("span", {}, id)])];
}
