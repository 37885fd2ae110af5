// Writes figures for people. A missing one is a dash.

export const DASH = "–";

const orDash = (write) => (value, ...rest) => (value == null ? DASH : write(value, ...rest));
const compactly = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export const percent = orDash((share, digits = 1) => `${(100 * share).toFixed(digits)}%`);

export const count = orDash((value) => Math.round(value).toLocaleString("en"));

export const compact = orDash((value) => (value < 10_000 ? count(value) : compactly.format(value)));

export const duration = orDash((seconds) =>
  seconds < 1 ? `${+(1000 * seconds).toPrecision(2)} ms` : `${seconds.toFixed(1)} s`,
);

export const signed = (value) => `${value < 0 ? "−" : "+"}${Math.abs(value).toFixed(2)}`;

export const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

export const clock = (seconds) => new Date(1000 * seconds).toLocaleTimeString("en-GB");

export const listed = (labels) => labels.join(", ") || "no label";
