// The SQL console's keyboard shortcut, cancelling, and inserting a column's name.

import { closest, one } from "./dom.js";

const form = one("#query", HTMLFormElement);
const editor = one("#query textarea", HTMLTextAreaElement);
editor.setSelectionRange(editor.value.length, editor.value.length);

editor.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && !event.isComposing) {
    event.preventDefault();
    form.requestSubmit();
  }
});

// Stopping the navigation closes its connection, at which the server drops the query.
const cancel = one("#cancel", HTMLButtonElement);
form.addEventListener("submit", () => (cancel.hidden = false));
addEventListener("pageshow", () => (cancel.hidden = true));
cancel.addEventListener("click", () => {
  stop();
  cancel.hidden = true;
});

document.addEventListener("click", (event) => {
  const name = closest(event, "[data-insert]")?.dataset.insert;
  if (name) {
    editor.setRangeText(name, editor.selectionStart, editor.selectionEnd, "end");
    editor.focus();
  }
});
