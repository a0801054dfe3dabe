// Opens the "Report" dialog, and adds the selected step to its links and its command.

import { closest, queryAll, queryOne } from "./dom.js";

export function enableFeedback() {
  document.addEventListener("click", (event) => {
    if (!closest(event, "[data-feedback]")) return;
    const step = document.getElementById("phone")?.dataset.shownStep;
    for (const link of queryAll("#feedback-dialog a")) {
      if (link instanceof HTMLAnchorElement) link.search = step ? `step=${step}` : "";
    }
    // The dialog has no command if the run is in a team store, because the run then has no local folder.
    const command = document.querySelector("#feedback-dialog code");
    if (command instanceof HTMLElement) {
      command.textContent = `${command.dataset.command}${step ? ` --step ${step}` : ""}`;
      queryOne("#feedback-dialog [data-copy]", HTMLElement).dataset.copy = command.textContent;
    }
    queryOne("#feedback-dialog", HTMLDialogElement).showModal();
  });
}
