// What every page does: buttons that call the server, rows that are links, filters that apply at once.

import { all, closest, one, post } from "./dom.js";

let toastTimer = 0;

/** @param {string} text */
function toast(text) {
  const output = one("#toast", HTMLOutputElement);
  output.textContent = text;
  output.hidden = false;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (output.hidden = true), 4000);
}

/**
 * @param {HTMLElement} button
 * @param {Promise<unknown>} work
 */
function report(button, work) {
  work.then(
    () => toast(button.dataset.done ?? ""),
    (/** @type {Error} */ error) => toast(error.message),
  );
}

document.addEventListener("click", (event) => {
  const button = closest(event, "[data-open-folder], [data-copy]");
  if (button?.dataset.copy !== undefined) {
    report(button, navigator.clipboard.writeText(button.dataset.copy));
  } else if (button) {
    report(button, post("/__open__", { dir: button.dataset.openFolder }));
  }

  closest(event, "[data-closes]")?.closest("dialog")?.close();

  // The address may have changed since the link was rendered.
  const language = closest(event, "[data-keeps-state]");
  if (language instanceof HTMLAnchorElement) {
    const address = new URL(location.href);
    address.searchParams.set("lang", new URL(language.href).searchParams.get("lang") ?? "");
    language.href = address.href;
  }

  const isSelectingText = getSelection()?.isCollapsed === false;
  if (!closest(event, "a, button, label") && !isSelectingText) {
    closest(event, "[data-leads]")?.querySelector("a")?.click();
  }
});

for (const select of all("select[data-submits]")) {
  select.addEventListener("change", () => select.closest("form")?.requestSubmit());
}
