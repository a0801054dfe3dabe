// The behaviour that all pages share: the copy and open-folder buttons, clickable rows, and filters that apply at once.

import { closest, post, queryAll, queryOne } from "./dom.js";

let toastTimer = 0;

/** @param {string} text */
function showToast(text) {
  const output = queryOne("#toast", HTMLOutputElement);
  output.textContent = text;
  output.hidden = false;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (output.hidden = true), 4000);
}

/**
 * Shows the button's success message when `work` is done, or the error if it fails.
 * @param {HTMLElement} button
 * @param {Promise<unknown>} work
 */
function showResult(button, work) {
  work.then(
    () => showToast(button.dataset.done ?? ""),
    (/** @type {Error} */ error) => showToast(error.message),
  );
}

document.addEventListener("click", (event) => {
  const button = closest(event, "[data-open-folder], [data-copy]");
  if (button?.dataset.copy !== undefined) {
    showResult(button, navigator.clipboard.writeText(button.dataset.copy));
  } else if (button) {
    showResult(button, post("/__open__", { dir: button.dataset.openFolder }));
  }

  closest(event, "[data-close-dialog]")?.closest("dialog")?.close();

  // The page's URL may have changed since the language link was rendered, so the link is built again.
  const language = closest(event, "[data-language-link]");
  if (language instanceof HTMLAnchorElement) {
    const url = new URL(location.href);
    url.searchParams.set("lang", new URL(language.href).searchParams.get("lang") ?? "");
    language.href = url.href;
  }

  const isSelectingText = getSelection()?.isCollapsed === false;
  if (!closest(event, "a, button, label") && !isSelectingText) {
    closest(event, "[data-leads]")?.querySelector("a")?.click();
  }
});

for (const select of queryAll("select[data-submit-on-change]")) {
  select.addEventListener("change", () => select.closest("form")?.requestSubmit());
}
