// The dialog that offers a run's bundle, command and issue form, each with the selected step.

import { all, closest, one } from "./dom.js";

export function enableFeedback() {
  document.addEventListener("click", (event) => {
    if (!closest(event, "[data-feedback]")) return;
    const step = document.getElementById("phone")?.dataset.shownStep;
    for (const link of all("#feedback-dialog a")) {
      if (link instanceof HTMLAnchorElement) link.search = step ? `step=${step}` : "";
    }
    // A run in a team's store has no folder for a command to name.
    const command = document.querySelector("#feedback-dialog code");
    if (command instanceof HTMLElement) {
      command.textContent = `${command.dataset.command}${step ? ` --step ${step}` : ""}`;
      one("#feedback-dialog [data-copy]", HTMLElement).dataset.copy = command.textContent;
    }
    one("#feedback-dialog", HTMLDialogElement).showModal();
  });
}
