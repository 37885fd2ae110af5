// Says what to do next, while the worker has had no documents or no labels.

import { byId, html, render } from "./dom.js";
import { eventOf } from "./events.js";

export function showNextStep(model, activity) {
  const step = activity.unready ? null : nextStep(model, activity);
  byId("next").hidden = !step;
  render("next-step", step, () => (step ? [html("p", {}, step.words), step.command && html("pre", {}, step.command)] : []));
}

function nextStep({ classes, counts, settings }, { intake, read_only: readOnly }) {
  const inputs = intake.inputs.map((each) => each.name).join(", ");

  if (intake.skipped && !intake.events) {
    return { words: "Every event so far was skipped. Check input.skip_when and input.tombstones." };
  }
  if (!classes.length && !intake.documents && !counts.documents) {
    if (intake.rejected.length) return null; // Their own card says what is wrong.
    const how = `Write documents to ${inputs}${readOnly ? "." : ", or send a first one from here:"}`;
    const news = intake.events ? "Events have come, but no document: a label waits for the one with its id." : `No document has come ${intake.group ? "to this worker " : ""}yet.`;
    return { words: `${news} ${how}`, command: !readOnly && curl({ text: "My parcel is late" }) };
  }
  if (!classes.length) {
    const how = `${readOnly ? "Write" : "Teach it a text below, or write"} labelled documents to the input, such as:`;
    const label = settings.model.multi_label ? { labels: ["delivery"] } : { label: "delivery" };
    const command = JSON.stringify(eventOf({ text: "My parcel is late", ...label }));
    return { words: `Documents have come, but no label is learned yet. ${how}`, command };
  }
  // A worker of a group may rightly be idle while the others work.
  if (!intake.events && !intake.group) {
    return { words: `The model is ready, and no event has come since the worker started. Write documents to ${inputs}, or try a text below.` };
  }
  return null;
}

// Its document has no label, so that trying it teaches the model nothing.
function curl(values) {
  const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;
  const token = sessionStorage.getItem("token") ? ' --header "Authorization: Bearer $API_TOKEN"' : "";
  return `curl ${quoted(new URL("events", location.origin + location.pathname).href)}${token} --json ${quoted(JSON.stringify(eventOf(values)))}`;
}
