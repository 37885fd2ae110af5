// What the model finds amiss with its labels now.

import { byId, empty, html, render, setText } from "./dom.js";

export function showWarnings({ warnings, classes, settings }) {
  const messages = [
    ...(settings.model.frozen ? ["The model is frozen by model.frozen, so no label is learned."] : []),
    ...warnings.map((each) => each.message),
  ];
  byId("warning-link").hidden = !messages.length;
  setText("warning-count", `${messages.length}`);
  render("warnings", [messages, !classes.length], () =>
    messages.length
      ? messages.map((message) => html("li", {}, message))
      : [empty(classes.length ? "The model finds nothing amiss with its recent labels." : "There are no labels yet.")],
  );
}
