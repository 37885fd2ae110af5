// What the review panel keeps in the browser. No document's text is ever stored, so an erasure has nothing to miss.

// Workers behind one proxy share an origin.
const PREFIX = `review:${location.pathname}:`;

const store = (storage) => ({
  get: (key) => JSON.parse(storage.getItem(PREFIX + key)),
  set: (key, value) => storage.setItem(PREFIX + key, JSON.stringify(value)),
  remove: (key) => storage.removeItem(PREFIX + key),
  keys: (start) => Object.keys(storage).filter((key) => key.startsWith(PREFIX + start)).map((key) => key.slice(PREFIX.length)),
});

export const inTab = store(sessionStorage);
export const inBrowser = store(localStorage);

// The tab's name in its claims. A duplicated tab gets a copy of the storage, so the name is there only during a reload.
export const holder = inTab.get("holder") ?? crypto.getRandomValues(new BigUint64Array(1))[0].toString(16);
inTab.remove("holder");
addEventListener("pagehide", () => inTab.set("holder", holder));
addEventListener("pageshow", () => inTab.remove("holder"));
