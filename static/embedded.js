// Reads what is embedded in a saved report: its files, and the fragments that a live page gets from the server.

export const isSavedReport = document.body.hasAttribute("data-saved-report");

/** @type {Map<string, string>} */
const blobUrls = new Map();

/**
 * Returns a blob URL for the embedded file with this number, or undefined if the file was left out.
 * @param {string} number
 */
function blobUrlOf(number) {
  const file = document.getElementById(`file-${number}`);
  if (file && !blobUrls.has(number)) {
    const text = atob(file.textContent);
    const bytes = new Uint8Array(text.length).map((_, position) => text.charCodeAt(position));
    blobUrls.set(number, URL.createObjectURL(new Blob([bytes], { type: file.dataset.kind })));
  }
  return blobUrls.get(number);
}

/**
 * Points each image and link with a `data-file` attribute at its embedded file.
 * @param {ParentNode} root
 */
export function attachFiles(root) {
  for (const element of root.querySelectorAll("[data-file]")) {
    const url = blobUrlOf(element.getAttribute("data-file") ?? "");
    if (url) element.setAttribute(element instanceof HTMLImageElement ? "src" : "href", url);
  }
}

/**
 * Returns a copy of the elements of an embedded fragment, or none if there is no fragment with this name.
 * @param {string} name
 * @returns {Element[]}
 */
export function embeddedFragment(name) {
  const template = document.querySelector(`template[data-part="${CSS.escape(name)}"]`);
  if (!(template instanceof HTMLTemplateElement)) return [];
  const copy = document.importNode(template.content, true);
  attachFiles(copy);
  return Array.from(copy.children);
}
