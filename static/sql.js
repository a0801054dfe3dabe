// The SQL console: Ctrl+Enter runs the query, a button cancels it, and a click on a column inserts its name.

import { closest, queryOne } from "./dom.js";

const form = queryOne("#query", HTMLFormElement);
const editor = queryOne("#query textarea", HTMLTextAreaElement);
editor.setSelectionRange(editor.value.length, editor.value.length);

editor.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && !event.isComposing) {
    event.preventDefault();
    form.requestSubmit();
  }
});

// Stopping the navigation closes the connection, and the server then cancels the query.
const cancel = queryOne("#cancel", HTMLButtonElement);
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
