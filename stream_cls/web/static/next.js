// Says what to do next, while the worker has had no documents or no labels.

import { byId, html, render } from "./dom.js";

export function showNextStep(model, activity) {
  const step = activity.unready ? null : nextStep(model, activity);
  byId("next").hidden = !step;
  render("next-step", step, () => (step ? [html("p", {}, step.words), step.command && html("pre", {}, step.command)] : []));
}

function nextStep({ classes, counts, settings }, activity) {
  const { intake, read_only: readOnly } = activity;
  const inputs = intake.inputs.map((each) => each.name).join(", ");
  const send = (event) => !readOnly && curl(event, activity);
  const labelled = settings.model.multi_label ? { labels: ["delivery"] } : { label: "delivery" };
  const document = { id: "1", text: "My parcel is late" };

  if (intake.skipped && !intake.events) {
    return { words: "Every event so far was skipped. Check input.skip_when and input.tombstones." };
  }
  if (!classes.length && !intake.documents && !counts.documents) {
    if (intake.rejected.length) return null; // Their own card says what is wrong.
    const how = `Write documents to ${inputs}${readOnly ? "." : ", or send a first one from here:"}`;
    const news = intake.events ? "Events have come, but no document: a label waits for the one with its id." : "No document has come yet.";
    return { words: `${news} ${how}`, command: send({ ...document, ...labelled }) };
  }
  if (!classes.length) {
    const how = readOnly ? "Give documents their labels in the input." : "Teach it a text below, or send a document with its label:";
    return { words: `Documents have come, but no label is learned yet. ${how}`, command: send({ ...document, id: "example", ...labelled }) };
  }
  // A worker of a group may rightly be idle while the others work.
  if (!intake.events && !intake.group) {
    return { words: `The model is ready, and no event has come since the worker started. Write documents to ${inputs}, or try a text below.` };
  }
  return null;
}

function curl(values, { fields }) {
  const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;
  const event = {};
  for (const [role, value] of Object.entries(values)) {
    fields[role]?.reduce((parent, key, i, path) => (parent[key] ??= i < path.length - 1 ? {} : value), event);
  }
  const token = sessionStorage.getItem("token") ? ' --header "Authorization: Bearer $API_TOKEN"' : "";
  return `curl ${quoted(new URL("events", location).href.replace(/\/\/[^/]*@/, "//"))}${token} --json ${quoted(JSON.stringify(event))}`;
}
