// The recent mistakes. The list holds still, since on a busy stream it would turn over while one is being read.

import { ask } from "./api.js";
import { asRead } from "./item.js";
import { watch } from "./review-actions.js";

const keyOf = ({ id, revision, labels }) => JSON.stringify(id === null ? [revision, labels] : id);
const isSame = (one, other) => one.revision === other.revision && JSON.stringify(one.labels) === JSON.stringify(other.labels);

export class Mistakes {
  name = "mistakes";
  isLoading = true;
  items = []; // Newest first.
  #latest = [];
  #place = 0;

  get current() {
    return this.items[this.#place];
  }

  get newer() {
    const shown = new Set(this.items.map(keyOf));
    return this.#latest.filter((each) => !shown.has(keyOf(each))).length;
  }

  startOver() {
    [this.items, this.#latest, this.#place, this.isLoading] = [[], [], 0, true];
  }

  showNewer() {
    [this.items, this.#place] = [[...this.#latest], 0];
  }

  select(place) {
    this.#place = Math.max(0, Math.min(place, this.items.length - 1));
  }

  move(step) {
    this.select(this.#place + step);
  }

  remove() {
    const [removed] = this.items.splice(this.#place, 1);
    this.#latest = this.#latest.filter((each) => keyOf(each) !== keyOf(removed));
    this.move(0);
  }

  restore(id, review) {
    if (!review) return; // Its text went with a reload. A poll will list it again.
    this.items = this.items.filter((each) => each.id !== id);
    this.#place = Math.min(this.#place, this.items.length);
    this.items.splice(this.#place, 0, { ...review, isRestored: true });
  }

  acknowledge() {
    if (this.current.notice === "resolved") this.remove();
    else this.items[this.#place] = { ...this.current, notice: null };
  }

  async refresh() {
    const isUncertain = watch();
    const mistakes = (await ask("reviews/mistakes")).mistakes.map(asRead);
    const listed = new Map(mistakes.map((each) => [keyOf(each), each]));
    // One that is missing was corrected or erased, unless newer ones may have pushed it off the list's end.
    // One that an undo restored may be of any age.
    const isListed = (each) => listed.has(keyOf(each));
    const end = this.items.filter(isListed).length < listed.size ? this.items.findLastIndex(isListed) : Infinity;
    const onScreen = this.current;
    let place = 0;
    this.items = this.items.reduce((items, old, i) => {
      const now = listed.get(keyOf(old));
      if (old === onScreen) place = items.length;
      if (isUncertain(old.id) || (!now && (i > end || old.isRestored)) || (old === onScreen && old.notice === "resolved")) return [...items, old];
      if (old !== onScreen) return now ? [...items, now] : items;
      if (!now) return [...items, { id: old.id, notice: "resolved" }];
      return [...items, { ...now, notice: isSame(now, old) ? old.notice : "changed" }];
    }, []);
    this.#place = place;
    this.#latest = mistakes.filter(({ id }) => !isUncertain(id));
    if (!this.items.length) this.showNewer();
    this.isLoading = false;
  }
}
