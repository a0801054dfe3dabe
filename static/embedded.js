// A page that was saved as a file carries its pictures, and the parts that it would ask the server for.

export const isFile = document.body.hasAttribute("data-is-file");

/** @type {Map<string, string>} */
const addresses = new Map();

/** @param {string} number */
function addressOf(number) {
  const file = document.getElementById(`file-${number}`);
  if (file && !addresses.has(number)) {
    const text = atob(file.textContent);
    const bytes = new Uint8Array(text.length).map((_, position) => text.charCodeAt(position));
    addresses.set(number, URL.createObjectURL(new Blob([bytes], { type: file.dataset.kind })));
  }
  return addresses.get(number);
}

/** @param {ParentNode} within */
export function attachFiles(within) {
  for (const element of within.querySelectorAll("[data-file]")) {
    const address = addressOf(element.getAttribute("data-file") ?? "");
    if (address) element.setAttribute(element instanceof HTMLImageElement ? "src" : "href", address);
  }
}

/**
 * @param {string} name
 * @returns {Element[]}
 */
export function storedPart(name) {
  const template = document.querySelector(`template[data-part="${CSS.escape(name)}"]`);
  if (!(template instanceof HTMLTemplateElement)) return [];
  const copy = document.importNode(template.content, true);
  attachFiles(copy);
  return Array.from(copy.children);
}
