// Sets up the page of a run. The page also works without scripts, but then each step loads a whole page.

import { queryAll } from "./dom.js";
import { enableFeedback } from "./feedback.js";
import { enableNotes } from "./notes.js";
import { enableHighlighting } from "./highlight.js";
import { enableSpanList } from "./spans.js";
import { enableStepNavigation, isShortcut } from "./steps.js";
import { isSavedReport } from "./embedded.js";

if (!isSavedReport) {
  enableNotes();
  enableFeedback();
}
if (document.querySelector("#panes")) {
  enableStepNavigation();
  enableHighlighting();
}
if (document.querySelector("#span-panes")) enableSpanList();

document.addEventListener("keydown", (event) => {
  if (isShortcut(event)) queryAll("[data-key]").find((button) => button.dataset.key === event.key)?.click();
});
