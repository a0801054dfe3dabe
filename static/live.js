// Keeps a page up to date while runs go on, without moving what the reader is looking at.

import { one } from "./dom.js";
import { morph } from "./morph.js";

const SHORTEST_PAUSE_MS = 700;
const LONGEST_PAUSE_OFFLINE_MS = 10_000;
// A run that is killed changes no file, so a page that shows one running asks again regardless.
const PAUSES_BETWEEN_RECHECKS = 8;

const main = one("main", HTMLElement);
const notice = one("#newer", HTMLButtonElement);
const offline = one("#offline", HTMLOutputElement);

/** @param {ParentNode} page */
const rowsOf = (page) => Array.from(page.querySelectorAll("[data-row]"), (row) => row.getAttribute("data-row")).join("\n");

function isReadingRows() {
  return scrollY > 0 || main.querySelector("[data-row]:hover, [data-row]:focus-within") !== null;
}

/**
 * Resolves to whether the page is now up to date.
 * @param {boolean} isAskedFor
 */
async function refresh(isAskedFor) {
  const address = location.href;
  const response = await fetch(address);
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html").querySelector("main");
  const isSelecting = getSelection()?.isCollapsed === false;
  if (!response.ok || !fresh || address !== location.href || (isSelecting && !isAskedFor)) return false;
  // Rows that would come, go or change places wait until the reader asks, or looks away.
  notice.hidden = isAskedFor || rowsOf(fresh) === rowsOf(main) || !isReadingRows();
  morph(main, fresh, { keepsRows: !notice.hidden });
  main.dispatchEvent(new Event("refreshed"));
  return notice.hidden === true;
}

async function follow() {
  let shown = main.dataset.version;
  for (let pauses = 1, pause = SHORTEST_PAUSE_MS; ; pauses += 1) {
    await new Promise((resolve) => setTimeout(resolve, pause));
    if (document.hidden) continue;
    const began = performance.now();
    try {
      const version = await (await fetch(`/api/version?${new URLSearchParams({ path: main.dataset.live ?? "" })}`)).text();
      const mayHaveDied = pauses % PAUSES_BETWEEN_RECHECKS === 0 && main.querySelector(".badge.is-running") !== null;
      if ((version !== shown || mayHaveDied) && (await refresh(false))) shown = version;
      offline.hidden = true;
    } catch {
      offline.hidden = false;
      pause = Math.min(2 * pause, LONGEST_PAUSE_OFFLINE_MS);
      continue;
    }
    // On a large folder, asking takes a small share of the server's time at most.
    pause = Math.max(SHORTEST_PAUSE_MS, 8 * (performance.now() - began));
  }
}

notice.addEventListener("click", () => void refresh(true));
void follow();
