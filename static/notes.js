// The dialog for a note on the run or on a step.

import { closest, one, post } from "./dom.js";

export function enableNotes() {
  const dialog = one("#note-dialog", HTMLDialogElement);
  const form = one("#note-dialog form", HTMLFormElement);
  const error = one("#note-dialog .form-error", HTMLElement);

  document.addEventListener("click", (event) => {
    const button = closest(event, "[data-note]");
    if (button) {
      const onStep = form.elements.namedItem("on_step");
      if (onStep instanceof HTMLInputElement) onStep.checked = button.dataset.note === "step";
      one("#note-dialog [name=verdict]", HTMLSelectElement).value = button.dataset.verdict ?? "";
      dialog.showModal();
    }
  });

  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const fields = new FormData(form);
    const step = fields.has("on_step") ? Number(one("#phone", HTMLElement).dataset.shownStep) : null;
    const said = Object.fromEntries(["text", "author", "blame", "verdict"].map((name) => [name, fields.get(name) || undefined]));
    post("/api/feedback", { run_id: form.dataset.run, step, ...said }).then(
      () => location.reload(),
      // The dialog stays open, so the note is not lost.
      (/** @type {Error} */ failure) => {
        error.textContent = failure.message;
        error.hidden = false;
      },
    );
  });
}
