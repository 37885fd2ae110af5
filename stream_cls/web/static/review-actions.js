// What the labeller did, and the sending of it. A label is stored before it is sent, and sent until the worker decides.
//
//   sending ─► learned or kept ─► undoing ─► undone
//      └─► refused                skipped ─► undone

import { ask, describeFailure } from "./api.js";
import { holder, inBrowser, inTab } from "./review-storage.js";

const MOST_SETTLED = 50;
const MOST_AT_ONCE = 4; // A browser has six connections to a host, and the polls need some.
export const TIMEOUT_MILLISECONDS = 15_000;
const RETRY_MILLISECONDS = 1000;
const ABANDONED_MILLISECONDS = 180_000; // A hidden tab's timers may run only once a minute.
const ADOPT_MILLISECONDS = 30_000;
const FINAL_STATUSES = [400, 409, 413, 422]; // Any other failure may pass, so the label is sent again.

export const actions = [...(inTab.get("actions") ?? []), ...adopt(inBrowser.keys("unsent:"))]; // Oldest first.
export const changes = new EventTarget();

const flying = new Set(); // Actions, like the next.
const resting = new Set(); // Those that wait to be sent again, and leave their connection to others.
let clock = 0;

export const isUnsent = ({ state }) => state === "sending" || state === "undoing";

export const canUndo = ({ state, isUndone }) => !isUndone && state !== "refused";

// A reply may be older than the actions that were unsent at any time since its request. Call this before the
// request, and the function that it returns tells of which documents the reply says nothing certain.
export function watch() {
  const since = clock;
  return (id) => actions.some((action) => action.id === id && (isUnsent(action) || action.tick > since));
}

// Null for `labels` takes the document's label back.
export const label = (list, review, labels, labeller) =>
  add({
    state: "sending", list, review, id: review.id, revision: review.revision, holder,
    labels, labeller, before: review.labels, labellerBefore: review.labeller ?? "",
    request: crypto.getRandomValues(new BigUint64Array(1))[0].toString(16),
  });

export const skip = (list, review) => add({ state: "skipped", list, review, id: review.id });

export function undo(action) {
  // A label that has been tried may have arrived, so it is seen through and then taken back.
  const state = !action.wasTried ? "undone" : action.state === "sending" ? "sending" : "undoing";
  change(action, { state, isUndone: true, problem: null });
}

// The undo key goes past it from now on.
export const pass = (action) => change(action, { isPassed: true });

export const dismiss = (action) => change(action, { problem: null });

function add(action) {
  actions.push(action);
  const forgettable = actions.filter((each) => !isUnsent(each) && !each.problem);
  for (const old of forgettable.slice(0, -MOST_SETTLED)) actions.splice(actions.indexOf(old), 1);
  change(action, {});
}

function change(action, values) {
  Object.assign(action, values, { tick: ++clock, changed: Date.now() });
  sendWhatIsDue();
  changes.dispatchEvent(new CustomEvent("change", { detail: action }));
}

function sendWhatIsDue() {
  const due = [];
  const ids = new Set(); // The requests about one document go one at a time, in order.
  for (const action of actions.filter(isUnsent)) {
    const isFirst = !ids.has(action.id);
    ids.add(action.id);
    if (!isFirst || flying.has(action) || resting.has(action) || flying.size >= MOST_AT_ONCE) continue;
    flying.add(action);
    action.wasTried = true;
    due.push(action);
  }
  save();
  due.forEach(send);
}

// Resolves to the worker's reply, or to the status "refused", or to "failed" if the request may be sent again.
export async function sendLabel(request) {
  try {
    return await ask("reviews/label", request, TIMEOUT_MILLISECONDS);
  } catch (error) {
    const isFinal = FINAL_STATUSES.includes(error.status);
    return isFinal ? { status: "refused", detail: error.message } : { status: "failed", detail: describeFailure(error) };
  }
}

async function send(action) {
  const { holder, id, revision } = action;
  const [request, labeller, before, labels] =
    action.state === "undoing"
      ? [`${action.request}-undo`, action.before ? action.labellerBefore : action.labeller, action.labels, action.before]
      : [action.request, action.labeller, action.before, action.labels];
  const reply = await sendLabel({ holder, request, labeller, id, revision, before, labels });
  flying.delete(action);
  if (reply.status === "sent" || reply.status === "failed") {
    action.delay = reply.status === "sent" ? "The worker has not read that far yet." : reply.detail;
    resting.add(action);
    sendWhatIsDue();
    await new Promise((resolve) => setTimeout(resolve, RETRY_MILLISECONDS));
    resting.delete(action);
    return sendWhatIsDue();
  }
  change(action, { delay: null, ...outcome(action, reply) });
}

function outcome(action, { status, detail }) {
  if (action.state === "undoing") {
    if (status !== "refused") return { state: "undone" };
    return { state: action.accepted, isUndone: false, isPassed: true, problem: detail };
  }
  if (status === "refused") return action.isUndone ? { state: "undone" } : { state: "refused", problem: detail };
  return { state: action.isUndone ? "undoing" : status, accepted: status, detail };
}

// Unsent labels outlive the tab. `alive` says when their tab last worked on them, and is 0 once it has closed.
function save(alive = Date.now()) {
  const stored = actions.map(({ review, tick, delay, ...rest }) => rest);
  const unsent = stored.filter(isUnsent);
  inTab.set("actions", stored.filter((action) => !isUnsent(action)));
  if (unsent.length) inBrowser.set(`unsent:${holder}`, { alive, unsent });
  else inBrowser.remove(`unsent:${holder}`);
}

function adopt(keys) {
  return keys.flatMap((key) => {
    const { alive, unsent } = inBrowser.get(key);
    if (Date.now() - alive < ABANDONED_MILLISECONDS) return [];
    inBrowser.remove(key);
    return unsent;
  });
}

setInterval(() => {
  actions.push(...adopt(inBrowser.keys("unsent:").filter((key) => key !== `unsent:${holder}`)));
  sendWhatIsDue();
}, ADOPT_MILLISECONDS);
addEventListener("pagehide", () => save(0));
addEventListener("beforeunload", (event) => actions.some(isUnsent) && event.preventDefault());
sendWhatIsDue();
