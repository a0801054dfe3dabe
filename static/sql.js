// The SQL console's keyboard shortcut, and inserting a column's name.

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

document.addEventListener("click", (event) => {
  const name = closest(event, "[data-insert]")?.dataset.insert;
  if (name) {
    editor.setRangeText(name, editor.selectionStart, editor.selectionEnd, "end");
    editor.focus();
  }
});
