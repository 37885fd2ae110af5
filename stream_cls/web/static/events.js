// Makes events in the shape that this worker's input has, and sends labels.

import { ask, describeFailure } from "./api.js";
import { toast } from "./dom.js";
import { listed } from "./format.js";

export const input = { fields: { text: ["text"] }, multiLabel: false, readOnly: null };

export function eventOf(values) {
  const event = {};
  for (const [role, value] of Object.entries(values)) {
    const path = input.fields[role];
    if (!path) continue;
    path.slice(0, -1).reduce((parent, key) => (parent[key] ??= {}), event)[path.at(-1)] = value;
  }
  return event;
}

export const parseLabels = (typed) =>
  (input.multiLabel ? typed.split(",") : [typed]).map((label) => label.trim()).filter(Boolean);

// This and the next resolve to whether the event was appended.
export const sendLabels = (document, labels) =>
  send({ ...document, ...(input.multiLabel ? { labels } : { label: labels[0] }) }, `Labelled: ${listed(labels)}`);

export const retract = (id) => send({ id, retract: true }, "Label taken back");

async function send(values, confirmation) {
  try {
    await ask("events", eventOf(values));
    toast(confirmation);
    return true;
  } catch (error) {
    toast(describeFailure(error));
    return false;
  }
}
