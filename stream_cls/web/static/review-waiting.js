// The documents of the review queue that this tab holds. The first is on screen, and the rest are lined up so that
// no key waits for the network. Only the labeller moves on from the first: a poll can only give it a `notice`.

import { ask } from "./api.js";
import { asRead } from "./item.js";
import { TIMEOUT_MILLISECONDS, actions, isUnsent, watch } from "./review-actions.js";
import { holder, inTab } from "./review-storage.js";

const MOST_HELD = 20;
const MOST_SKIPPED = 1000;

const isLoaded = (review) => "revision" in review; // Otherwise only its id is known, and a claim will bring the rest.

export class Waiting {
  name = "waiting";
  counts = null; // As the worker last gave them: {waiting, matching}.
  isLoading = true;
  #lined;
  #skipped;
  #class;
  #preview = null; // What an onlooker sees. It is not claimed, so that an open page keeps nothing from the team.
  #isClaiming = false;
  #mayHold = false;
  #epoch = 0; // Rises when the replies on their way become useless.

  constructor() {
    const saved = inTab.get("waiting") ?? { lined: [], skipped: [], class: null };
    [this.#lined, this.#skipped, this.#class] = [saved.lined, saved.skipped, saved.class];
    addEventListener("pagehide", () =>
      inTab.set("waiting", { lined: this.#firstId(), skipped: this.#skipped, class: this.#class }),
    );
  }

  get current() {
    if (!this.#isClaiming) return this.#preview;
    const [first] = this.#lined;
    return first && (isLoaded(first) || first.notice) ? first : null;
  }

  get class() {
    return this.#class;
  }

  get skipped() {
    return this.#skipped.length;
  }

  setClaiming(isClaiming) {
    if (isClaiming === this.#isClaiming) return;
    this.#isClaiming = isClaiming;
    this.#startOver(this.#firstId());
  }

  narrow(label) {
    this.#class = label;
    this.#startOver([]);
  }

  remove() {
    this.#lined.shift();
    this.isLoading = !this.current;
  }

  skip() {
    this.#skipped = [...this.#skipped, this.current.id].slice(-MOST_SKIPPED);
    this.remove();
  }

  offerSkipped() {
    this.#skipped = [];
    this.#startOver(this.#firstId());
  }

  restore(id, review) {
    this.#skipped = this.#skipped.filter((each) => each !== id);
    this.#lined = [review ?? { id }, ...this.#lined.filter((each) => each.id !== id)];
    this.isLoading = !this.current;
  }

  acknowledge() {
    if (this.current.notice === "gone") this.remove();
    else this.#lined[0] = { ...this.current, notice: null };
  }

  async refresh() {
    const epoch = this.#epoch;
    const accept = await (this.#isClaiming ? this.#claim() : this.#look());
    if (epoch === this.#epoch) accept();
  }

  #startOver(lined) {
    [this.#lined, this.#preview, this.isLoading] = [lined, null, true];
    this.#epoch++;
  }

  #firstId() {
    return this.#lined.slice(0, 1).map(({ id }) => ({ id }));
  }

  async #look() {
    if (this.#mayHold && !actions.some(isUnsent)) {
      await ask("reviews/claim", { holder, limit: 0, class: null, skip: [] });
      this.#mayHold = false;
    }
    const query = new URLSearchParams({ limit: 1, ...(this.#class !== null && { class: this.#class }) });
    const { reviews, waiting, matching } = await ask(`reviews?${query}`);
    return () => ([this.#preview, this.counts, this.isLoading] = [reviews.map(asRead)[0], { waiting, matching }, false]);
  }

  async #claim() {
    const isUncertain = watch();
    const [onScreen, ...next] = this.#lined.map(({ id }) => id);
    const unsent = actions.filter((action) => isUnsent(action) && action.list === this.name).map(({ id }) => id);
    const first = [...new Set([onScreen, ...unsent, ...next].filter(Boolean))].slice(0, MOST_HELD);
    this.#mayHold = true;
    const request = { holder, limit: MOST_HELD, class: this.#class, skip: this.#skipped, first };
    const { reviews, waiting, matching } = await ask("reviews/claim", request, TIMEOUT_MILLISECONDS);
    return () => {
      this.#merge(reviews.map(asRead), first, isUncertain);
      this.counts = { waiting, matching };
      this.isLoading = !this.current && (this.#lined.length > 0 || [...first, ...unsent].some(isUncertain));
    };
  }

  #merge(reviews, asked, isUncertain) {
    const held = new Map(reviews.map((review) => [review.id, review]));
    const onScreen = this.current;
    const kept = this.#lined.flatMap((old) => {
      const now = held.get(old.id);
      if (isUncertain(old.id)) return old;
      if (old !== onScreen) return now ?? [];
      if (!now) return asked.includes(old.id) ? { id: old.id, notice: "gone" } : old;
      if (old.notice === "gone") return old;
      return { ...now, notice: now.revision === old.revision ? old.notice : "edited" };
    });
    const isNew = ({ id }) => !isUncertain(id) && !this.#skipped.includes(id) && !kept.some((each) => each.id === id);
    this.#lined = [...kept, ...reviews.filter(isNew)];
  }
}
