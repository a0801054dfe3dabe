// Opens and submits the dialog that adds a note to the run or to a step.

import { closest, post, queryOne } from "./dom.js";

export function enableNotes() {
  const dialog = queryOne("#note-dialog", HTMLDialogElement);
  const form = queryOne("#note-dialog form", HTMLFormElement);
  const error = queryOne("#note-dialog .form-error", HTMLElement);

  document.addEventListener("click", (event) => {
    const button = closest(event, "[data-note]");
    if (button) {
      const onStep = form.elements.namedItem("on_step");
      if (onStep instanceof HTMLInputElement) onStep.checked = button.dataset.note === "step";
      queryOne("#note-dialog [name=verdict]", HTMLSelectElement).value = button.dataset.verdict ?? "";
      dialog.showModal();
    }
  });

  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const fields = new FormData(form);
    const step = fields.has("on_step") ? Number(queryOne("#phone", HTMLElement).dataset.shownStep) : null;
    const values = Object.fromEntries(["text", "author", "blame", "verdict"].map((name) => [name, fields.get(name) || undefined]));
    post("/api/feedback", { run_id: form.dataset.run, step, ...values }).then(
      () => location.reload(),
      // The dialog stays open, so the note is not lost.
      (/** @type {Error} */ failure) => {
        error.textContent = failure.message;
        error.hidden = false;
      },
    );
  });
}
