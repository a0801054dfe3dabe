// Pointing at a line of the screen text highlights its element on the screenshot.
// Clicking the screenshot highlights the line of the element that was clicked.

import { closest, queryAll } from "./dom.js";

/** @param {HTMLElement} line */
function boundsOf(line) {
  const [left = 0, top = 0, right = 0, bottom = 0] = (line.dataset.bounds ?? "").split(",").map(Number);
  return new DOMRect(left, top, right - left, bottom - top);
}

/** @param {HTMLElement | null | undefined} line */
function highlightElement(line) {
  const box = document.querySelector("#phone .highlight");
  const bounds = line ? boundsOf(line) : new DOMRect();
  for (const side of /** @type {const} */ (["x", "y", "width", "height"])) {
    box?.setAttribute(side, String(Math.max(0, bounds[side])));
  }
}

/** @param {MouseEvent} event */
function highlightClickedLine(event) {
  const overlay = closest(event, "#phone .shot svg");
  if (!(overlay instanceof SVGSVGElement)) return;
  const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(overlay.getScreenCTM()?.inverse());
  const lines = queryAll("[data-bounds]");
  // Later elements lie on top of earlier ones.
  const found = lines.findLast((line) => {
    const bounds = boundsOf(line);
    return bounds.left <= x && x < bounds.right && bounds.top <= y && y < bounds.bottom;
  });
  for (const line of lines) line.classList.toggle("is-highlighted", line === found);
  found?.closest("details")?.setAttribute("open", "");
  found?.scrollIntoView({ block: "nearest" });
  highlightElement(found);
}

export function enableHighlighting() {
  document.addEventListener("mouseover", (event) => highlightElement(closest(event, "[data-bounds]")));
  document.addEventListener("click", highlightClickedLine);
}
