// Says whether the worker is at work, and if not, why. It is Live only while it keeps answering.

import { Refusal, describeFailure, isSigningIn } from "./api.js";
import { byId, setText } from "./dom.js";

const SILENCE_MILLISECONDS = 3000;
const BUSY_SECONDS = 5;

let current = false;

// Whether what the page shows is of the present.
export const isCurrent = () => current;

// Resolves to the worker's feed, or to null if that fails. `refusal` is that of the model's figures, if any.
export async function watch(request, refusal) {
  let asked = performance.now();
  const timer = setInterval(() => {
    if (isSigningIn()) {
      asked = performance.now();
      show("Needs its token", "", false);
    } else if (performance.now() - asked > SILENCE_MILLISECONDS) {
      showSilence();
    }
  }, 250);
  try {
    const activity = await request;
    if (refusal) show("Refused", describeFailure(refusal), false);
    else show(...stateOf(activity));
    return activity;
  } catch (error) {
    if (error.name === "TimeoutError") showSilence();
    else show(error instanceof Refusal ? "Refused" : "Disconnected", describeFailure(error), false);
    return null;
  } finally {
    clearInterval(timer);
  }
}

const showSilence = () =>
  show("Not answering", "The worker does not answer. It may be frozen, or out of reach. These figures are old.", false);

// The banner is read aloud whenever it changes, so it holds no running count.
function stateOf({ unready, busy_seconds, intake }) {
  if (unready) return ["Not ready", `The worker is not ready: ${unready}.`, true];
  if (busy_seconds > BUSY_SECONDS) {
    return ["Held up", "The worker reads no input: it is in a long step, or waits for its output or for Kafka.", false];
  }
  if (!isRejecting(intake)) return ["Live", "", true];
  const how = intake.recent_rejected === intake.recent_events ? "all" : "at least half";
  return ["Rejecting", `The worker has rejected ${how} of its latest events.`, true];
}

export const isRejecting = (intake) => intake.recent_rejected > 0 && 2 * intake.recent_rejected >= intake.recent_events;

function show(word, trouble, isOfNow) {
  current = isOfNow;
  setText("status", word);
  setText("banner", trouble);
  byId("status").classList.toggle("live", word === "Live");
  byId("banner").hidden = !trouble;
  document.querySelector("main").classList.toggle("stale", !isOfNow);
}
