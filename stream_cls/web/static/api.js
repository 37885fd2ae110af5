// Talks to the worker, and asks for its token when it wants one.

import { byId, setText } from "./dom.js";

const TIMEOUT_MILLISECONDS = 60_000;

// The message is for people. `reason` and `status` are the API's.
export class Refusal extends Error {
  constructor(status, { reason, detail }) {
    super(detail);
    Object.assign(this, { status, reason });
  }
}

export async function ask(path, body, timeout = TIMEOUT_MILLISECONDS) {
  for (;;) {
    const token = sessionStorage.getItem("token");
    const reply = await fetch(path, {
      method: body ? "POST" : "GET",
      headers: { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) },
      body: JSON.stringify(body),
      signal: AbortSignal.timeout(timeout),
    });
    const isLatestToken = token === sessionStorage.getItem("token");
    if (reply.status === 401) {
      if (isLatestToken) await signIn(token !== null);
      continue;
    }
    if (isLatestToken) dialog.close();
    if (reply.ok) return reply.json();
    // A proxy's own error is not JSON.
    throw new Refusal(reply.status, await reply.json().catch(() => ({ detail: `the reply had status ${reply.status}` })));
  }
}

export const describeFailure = (error) =>
  error instanceof Refusal ? `Refused: ${error.message}.` : "The worker does not answer.";

const dialog = byId("sign-in");
const form = dialog.querySelector("form");
let waiting = [];

export const isSigningIn = () => waiting.length > 0;

// The dialog stays open until a token is accepted, so that a refusal appears where the user is looking.
function signIn(wasRefused) {
  if (!dialog.open) dialog.showModal();
  if (wasRefused) {
    sessionStorage.removeItem("token");
    showRefusal("That token was not accepted. Try again.");
    form.token.select();
  }
  return new Promise((resolve) => waiting.push(resolve));
}

function showRefusal(words) {
  setText("sign-in-error", words);
  form.token.ariaInvalid = Boolean(words);
}

function retry() {
  for (const resolve of waiting) resolve();
  waiting = [];
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", form.token.value.trim());
  showRefusal(""); // So that a second refusal is announced too.
  retry();
});

dialog.addEventListener("close", () => {
  form.reset();
  retry();
});
