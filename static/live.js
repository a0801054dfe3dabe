// Updates the page when the server announces a change, without moving what the user is reading.

import { queryOne } from "./dom.js";
import { morph } from "./morph.js";

const MIN_PAUSE_MS = 300;
const MAX_OFFLINE_PAUSE_MS = 10_000;
// A pause is this many times as long as the refresh before it, so that many open pages slow down together.
const PAUSE_PER_REFRESH_TIME = 4;

const main = queryOne("main", HTMLElement);
const newerButton = queryOne("#newer", HTMLButtonElement);
const offline = queryOne("#offline", HTMLOutputElement);

/** @type {EventSource | undefined} */
let stream;
let announcedVersion = main.dataset.version;
// The server has announced a change since the last refresh began.
let isStale = false;
let isCatchingUp = false;

/** @param {number} millis */
const sleep = (millis) => new Promise((resolve) => setTimeout(resolve, millis));

const isSelecting = () => getSelection()?.isCollapsed === false;

/** @param {ParentNode} page */
const rowIds = (page) => Array.from(page.querySelectorAll("[data-row]"), (row) => row.getAttribute("data-row")).join("\n");

function isReadingRows() {
  return scrollY > 0 || main.querySelector("[data-row]:hover, [data-row]:focus-within") !== null;
}

/**
 * Fetches the page again and merges it in. Resolves to false if the user did something that prevented the merge.
 * @param {boolean} isRequested True if the user clicked the button for newer results.
 */
async function refresh(isRequested) {
  const url = location.href;
  const response = await fetch(url);
  if (response.status >= 500) throw new Error(response.statusText);
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html").querySelector("main");
  // The page of a deleted run stays as it is.
  if (!response.ok || !fresh) {
    newerButton.hidden = true;
    return true;
  }
  if (url !== location.href || (isSelecting() && !isRequested)) return false;
  // While the user reads the rows, none is added, removed or moved. The button offers the newer ones.
  newerButton.hidden = isRequested || rowIds(fresh) === rowIds(main) || !isReadingRows();
  morph(main, fresh, { keepsRows: !newerButton.hidden });
  main.dispatchEvent(new Event("refreshed"));
  return true;
}

/** Refreshes the page until it shows the latest change. Changes that arrive in the meantime share one refresh. */
async function catchUp() {
  if (isCatchingUp) return;
  isCatchingUp = true;
  let offlinePauseMs = MIN_PAUSE_MS;
  while ((isStale || !newerButton.hidden) && !document.hidden) {
    if (isSelecting() || (!isStale && isReadingRows())) {
      await sleep(MIN_PAUSE_MS);
      continue;
    }
    const startedAt = performance.now();
    isStale = false;
    try {
      if (!(await refresh(false))) isStale = true;
      offline.hidden = true;
      offlinePauseMs = MIN_PAUSE_MS;
    } catch {
      isStale = true;
      offline.hidden = false;
      offlinePauseMs = Math.min(2 * offlinePauseMs, MAX_OFFLINE_PAUSE_MS);
    }
    await sleep(Math.max(offlinePauseMs, PAUSE_PER_REFRESH_TIME * (performance.now() - startedAt)));
  }
  isCatchingUp = false;
}

/** Opens the stream of changes, unless the tab is hidden. A browser allows only six connections to one server. */
function connectIfVisible() {
  stream?.close();
  if (document.hidden) return;
  stream = new EventSource(`/api/changes?${new URLSearchParams({ path: main.dataset.live ?? "" })}`);
  stream.addEventListener("version", ({ data: version }) => {
    offline.hidden = true;
    // A run can stop without changing a file. The server then announces the same version again.
    isStale ||= version !== announcedVersion || main.querySelector(".badge.is-running") !== null;
    announcedVersion = version;
    void catchUp();
  });
  stream.addEventListener("unavailable", () => (offline.hidden = false));
  stream.addEventListener("error", () => {
    offline.hidden = false;
    // The browser connects again by itself, unless the server has refused the request.
    if (stream?.readyState === EventSource.CLOSED) setTimeout(connectIfVisible, MAX_OFFLINE_PAUSE_MS);
  });
}

newerButton.addEventListener("click", () => void refresh(true));
document.addEventListener("visibilitychange", connectIfVisible);
connectIfVisible();
