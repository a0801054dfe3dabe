// Polls the server and updates the page while runs are recorded, without moving what the user is reading.

import { queryOne } from "./dom.js";
import { morph } from "./morph.js";

const MIN_POLL_INTERVAL_MS = 700;
const MAX_OFFLINE_POLL_INTERVAL_MS = 10_000;
// Killing a run changes no file. So a page that shows a running run is refreshed this often, even without a new version.
const POLLS_PER_FORCED_REFRESH = 8;

const main = queryOne("main", HTMLElement);
const newerButton = queryOne("#newer", HTMLButtonElement);
const offline = queryOne("#offline", HTMLOutputElement);

/** @param {ParentNode} page */
const rowIds = (page) => Array.from(page.querySelectorAll("[data-row]"), (row) => row.getAttribute("data-row")).join("\n");

function isReadingRows() {
  return scrollY > 0 || main.querySelector("[data-row]:hover, [data-row]:focus-within") !== null;
}

/**
 * Fetches the page again and merges it in. Resolves to true if the page is now fully up to date.
 * @param {boolean} isRequested True if the user clicked the button for newer results.
 */
async function refresh(isRequested) {
  const url = location.href;
  const response = await fetch(url);
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html").querySelector("main");
  const isSelecting = getSelection()?.isCollapsed === false;
  if (!response.ok || !fresh || url !== location.href || (isSelecting && !isRequested)) return false;
  // While the user reads the rows, none is added, removed or moved. The button offers the newer ones.
  newerButton.hidden = isRequested || rowIds(fresh) === rowIds(main) || !isReadingRows();
  morph(main, fresh, { keepsRows: !newerButton.hidden });
  main.dispatchEvent(new Event("refreshed"));
  return newerButton.hidden === true;
}

async function fetchVersion() {
  const response = await fetch(`/api/version?${new URLSearchParams({ path: main.dataset.live ?? "" })}`);
  if (!response.ok) throw new Error(response.statusText);
  return response.text();
}

async function pollForever() {
  let shownVersion = main.dataset.version;
  let intervalMs = MIN_POLL_INTERVAL_MS;
  for (let pollCount = 1; ; pollCount += 1) {
    await new Promise((resolve) => setTimeout(resolve, intervalMs));
    if (document.hidden) continue;
    const startedAt = performance.now();
    try {
      const version = await fetchVersion();
      const isForced = pollCount % POLLS_PER_FORCED_REFRESH === 0 && main.querySelector(".badge.is-running") !== null;
      if ((version !== shownVersion || isForced) && (await refresh(false))) shownVersion = version;
      offline.hidden = true;
    } catch {
      offline.hidden = false;
      intervalMs = Math.min(2 * intervalMs, MAX_OFFLINE_POLL_INTERVAL_MS);
      continue;
    }
    // A large folder is slow to check, so wait long enough that polling takes only a ninth of the server's time.
    intervalMs = Math.max(MIN_POLL_INTERVAL_MS, 8 * (performance.now() - startedAt));
  }
}

newerButton.addEventListener("click", () => void refresh(true));
void pollForever();
