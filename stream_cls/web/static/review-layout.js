// The review panel's elements around the desk.

import { html } from "./dom.js";

const kbd = (key) => html("kbd", {}, key);

export function layOut(panel, desk) {
  const tab = (words) => html("button", {}, words, html("span", { class: "number" }));
  const parts = {
    tabs: { waiting: tab("Review queue"), mistakes: tab("Recent mistakes") },
    narrow: html("select", { "aria-label": "Only documents served as" }),
    alone: html("button", { class: "review-link" }),
    name: html("input", { "aria-label": "Your name", placeholder: "Your name", autocomplete: "nickname", maxlength: 256, pattern: ".*\\S.*", required: "" }),
    who: html("bdi", {}),
    pause: html("button", { class: "review-link" }, "Pause"),
    closed: html("p", { class: "muted" }),
    status: html("p", { id: "review-status", class: "review-status" }),
    problems: html("ul", { id: "review-problems", class: "review-problems", role: "list" }),
    newer: html("button", { class: "review-link" }),
    mistakes: html("ol", { id: "review-mistakes", class: "review-list review-mistakes", "aria-label": "Recent mistakes" }),
    history: html("ol", { id: "review-history", class: "review-list review-history", "aria-label": "Your labels" }),
    speech: html("div", { id: "review-speech", class: "review-speech", role: "log" }),
  };
  parts.start = html("form", { class: "inline-form" }, parts.name, html("button", { class: "primary" }, "Start labelling"));
  parts.started = html("p", { class: "review-started" }, html("span", {}, "Labelling as ", parts.who), parts.pause);
  parts.mistakesBox = html("div", { class: "review-box" }, html("header", {}, html("h3", {}, "Newest first"), parts.newer), parts.mistakes);
  parts.historyBox = html("div", { class: "review-box" }, html("header", {}, html("h3", {}, "Your labels")), parts.history);
  panel.replaceChildren(
    html(
      "header",
      {},
      html("div", { class: "review-tabs", role: "group", "aria-label": "List to show" }, Object.values(parts.tabs)),
      html("div", { class: "review-view" }, parts.narrow, parts.alone),
    ),
    html(
      "div",
      { class: "review-body" },
      html("div", { class: "review-who" }, parts.start, parts.started, parts.closed),
      html("div", { class: "review-main" }, desk.element, parts.status),
      html("div", { class: "review-side" }, parts.problems, parts.mistakesBox, parts.historyBox),
    ),
    html(
      "footer",
      { class: "review-keys muted" },
      html("span", {}, kbd("1"), "–", kbd("9"), " choose"),
      html("span", {}, kbd("a"), "–", kbd("z"), " or ", kbd("/"), " type a label"),
      html("span", {}, kbd("↑"), " ", kbd("↓"), " scroll the text"),
      html("span", {}, kbd("."), " next evidence"),
    ),
    parts.speech,
  );
  return parts;
}
