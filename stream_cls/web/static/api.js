// Talks to the worker, and asks for its token when it wants one.

import { byId, setText } from "./dom.js";

const TIMEOUT_MILLISECONDS = 60_000;

export class Refusal extends Error {}

export async function ask(path, body) {
  for (;;) {
    const token = sessionStorage.getItem("token");
    const reply = await fetch(path, {
      method: body ? "POST" : "GET",
      headers: { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) },
      body: JSON.stringify(body),
      signal: AbortSignal.timeout(TIMEOUT_MILLISECONDS),
    });
    if (reply.ok) return reply.json();
    if (reply.status !== 401) throw new Refusal((await reply.json()).detail);
    await signIn(Boolean(token));
  }
}

export const describeFailure = (error) =>
  error instanceof Refusal ? `Refused: ${error.message}.` : "The worker does not answer.";

const dialog = byId("sign-in");
const form = dialog.querySelector("form");

function signIn(wasWrong) {
  if (wasWrong) setText("sign-in-hint", "That token was not accepted.");
  if (!dialog.open) dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", resolve, { once: true }));
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", form.token.value.trim());
  form.reset();
  dialog.close();
});
