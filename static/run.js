// The page of a run. It works without this, a full page at a time.

import { all } from "./dom.js";
import { enableFeedback } from "./feedback.js";
import { enableNotes } from "./notes.js";
import { linkScreenAndText } from "./pointing.js";
import { enableStepping, isShortcut } from "./stepping.js";
import { isFile } from "./stored.js";

if (!isFile) {
  enableNotes();
  enableFeedback();
}
if (document.querySelector("#panes")) {
  enableStepping();
  linkScreenAndText();
}

document.addEventListener("keydown", (event) => {
  if (isShortcut(event)) all("[data-key]").find((button) => button.dataset.key === event.key)?.click();
});
