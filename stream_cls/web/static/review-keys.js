// Turns keys into commands. No letter is a command, so that someone who just starts to type a label does no harm.

// `commands` gives the present ones, by key or as `digit`, `letter` and `undo`. Keys count while the focus is in the
// panel, and while it is nowhere if `isActive`.
export function listenForKeys(panel, isActive, commands) {
  document.addEventListener("keydown", (event) => {
    const isMine = panel.contains(event.target) || (event.target === document.body && isActive());
    if (!isMine || event.defaultPrevented || event.isComposing) return;
    const name = nameOf(event);
    const command = commands()[name];
    if (name === "letter") return command(event); // It moves the focus, and the letter then lands in the box.
    // A key that is held down must not label one document after another, nor press a button again and again.
    if (command || (event.repeat && event.key === "Enter")) event.preventDefault();
    if (command && !event.repeat) command(event);
  });
}

function nameOf({ key, target, ctrlKey, metaKey, altKey, shiftKey }) {
  if (key === "Enter") return target.matches("button:not([role=checkbox]), form input, select") ? null : key;
  if (target.matches("input, select")) return null;
  if (ctrlKey || metaKey || altKey) return key.toLowerCase() === "z" && !altKey && !shiftKey ? "undo" : null;
  if (/^[1-9]$/.test(key)) return "digit";
  if (/^(\p{L}|Dead|Process)$/u.test(key)) return "letter";
  return key === "Backspace" ? "undo" : key;
}
