// Writes figures for people. A missing one is a dash.

export const DASH = "–";

const orDash = (write) => (value, ...rest) => (value == null ? DASH : write(value, ...rest));
const compactly = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export const percent = orDash((share, digits = 1) => `${(100 * share).toFixed(digits)}%`);

export const count = orDash((value) => Math.round(value).toLocaleString("en"));

export const compact = orDash((value) => (value < 10_000 ? count(value) : compactly.format(value)));

// The mean of a slow stream may be far below one.
export const rate = orDash((value) => (value < 10 ? `${+value.toPrecision(2)}` : compact(value)));

export const duration = orDash((seconds) =>
  seconds < 1 ? `${+(1000 * seconds).toPrecision(2)} ms` : `${seconds.toFixed(1)} s`,
);

export const signed = (value) => `${value < 0 ? "−" : "+"}${Math.abs(value).toFixed(2)}`;

export const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

const HOUR = 3600;

// A time among others that lie up to `within` seconds apart.
export function clock(seconds, within = 0) {
  const parts = { hour: "2-digit", minute: "2-digit" };
  if (within <= HOUR) parts.second = "2-digit";
  if (within > 12 * HOUR) parts.weekday = "short";
  return new Date(1000 * seconds).toLocaleString("en-GB", parts);
}

// A time in the past, with its date unless that is today's.
export function moment(seconds) {
  const date = new Date(1000 * seconds);
  const isToday = date.toDateString() === new Date().toDateString();
  return isToday ? clock(seconds) : `${date.toLocaleDateString("en-GB", { day: "numeric", month: "short" })} ${clock(seconds)}`;
}

export const listed = (labels) => labels.join(", ") || "no label";
