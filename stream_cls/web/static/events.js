// Makes events in the shape that this worker's input has, and reads typed labels.

export const SEPARATORS = /[,;|]/; // Between typed labels, in multi-label mode.

export const input = { fields: { text: ["text"] }, multiLabel: false, readOnly: null };

export function eventOf(values) {
  const event = {};
  for (const [role, value] of Object.entries(values)) {
    const path = input.fields[role];
    if (!path || value === undefined) continue;
    path.slice(0, -1).reduce((parent, key) => (parent[key] ??= {}), event)[path.at(-1)] = value;
  }
  return event;
}

// A list may be typed as it is printed, so brackets and quotes around it are no part of a name.
export function parseLabels(typed) {
  const [, list] = typed.match(/^\s*\[(.*)\]\s*$/) ?? [];
  const parts = input.multiLabel ? (list?.replace(/["']/g, "") ?? typed).split(SEPARATORS) : [typed];
  return parts.map((label) => label.trim()).filter(Boolean);
}
