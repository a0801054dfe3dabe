// Links the screen text and the screenshot both ways.

import { all, closest } from "./dom.js";

/** @param {HTMLElement} line */
function boundsOf(line) {
  const [left = 0, top = 0, right = 0, bottom = 0] = (line.dataset.bounds ?? "").split(",").map(Number);
  return new DOMRect(left, top, right - left, bottom - top);
}

/** @param {HTMLElement | null | undefined} line */
function outline(line) {
  const box = document.querySelector("#phone .pointed");
  const bounds = line ? boundsOf(line) : new DOMRect();
  for (const side of /** @type {const} */ (["x", "y", "width", "height"])) {
    box?.setAttribute(side, String(Math.max(0, bounds[side])));
  }
}

/** @param {MouseEvent} event */
function findLineUnder(event) {
  const overlay = closest(event, "#phone .shot svg");
  if (!(overlay instanceof SVGSVGElement)) return;
  const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(overlay.getScreenCTM()?.inverse());
  const lines = all("[data-bounds]");
  // Later elements lie on top of earlier ones.
  const found = lines.findLast((line) => {
    const bounds = boundsOf(line);
    return bounds.left <= x && x < bounds.right && bounds.top <= y && y < bounds.bottom;
  });
  for (const line of lines) line.classList.toggle("is-pointed", line === found);
  found?.closest("details")?.setAttribute("open", "");
  found?.scrollIntoView({ block: "nearest" });
  outline(found);
}

export function linkScreenAndText() {
  document.addEventListener("mouseover", (event) => outline(closest(event, "[data-bounds]")));
  document.addEventListener("click", findLineUnder);
}
