// Tells a meant key or click from a slip. Each would otherwise land on the document after the one that it was for.

const DOUBLE_CLICK_MILLISECONDS = 350; // Not every touch screen counts its taps in `detail`.
const TWO_KEYS_MILLISECONDS = 50;
const VISIBLE_PIXELS = 24;

let shownAt = 0;
let cause = null; // The key or click that last changed the document.
let isKeyDown = false;

export function noteShown() {
  shownAt = performance.now();
}

export function noteCause(event) {
  cause = event;
  isKeyDown = event.type === "keydown";
}

addEventListener("keyup", ({ code }) => code === cause?.code && (isKeyDown = false), true);

const isPointer = (event) => event?.type === "click" && event.detail > 0;

export function isSecondClick(event) {
  if (!isPointer(event) || !isPointer(cause)) return false;
  const isSoon = event.timeStamp - cause.timeStamp < DOUBLE_CLICK_MILLISECONDS;
  return isSoon || (event.detail === 2 && cause.detail === 1 && event.timeStamp - cause.timeStamp < 1000);
}

// Returns why a key cannot have been meant for the document in `frame`, if so.
export function whyUnseen(event, frame) {
  // The time is that of the press, even if the page was busy then.
  if (event.timeStamp < shownAt) return "it came before this document was on screen";
  if (event.type !== "keydown" || event.target.matches("input")) return null;
  if (isKeyDown && event.timeStamp - cause.timeStamp < TWO_KEYS_MILLISECONDS) return "two keys were pressed at once";
  const { top, bottom } = frame.getBoundingClientRect();
  return bottom < VISIBLE_PIXELS || top > innerHeight - VISIBLE_PIXELS ? "the document was out of view" : null;
}
