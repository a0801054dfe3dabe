// Folds, filters and selects the rows of the Spans tab. The URL always names the span that is shown.

import { closest, queryAll, queryOne } from "./dom.js";
import { embeddedFragment, isSavedReport } from "./embedded.js";
import { fetchPanes, replacePanes } from "./panes.js";
import { isShortcut } from "./steps.js";

/**
 * @typedef {object} SpanRow
 * @property {HTMLElement} element
 * @property {string} id
 * @property {SpanRow | undefined} parent
 * @property {boolean} hasChildren
 */

/** @type {SpanRow[]} */
let rows = [];
/**
 * Says which spans are folded, by id. It outlives the rows, which a live update replaces.
 * @type {Map<string, boolean>}
 */
const isFolded = new Map();
/** @type {SpanRow | undefined} */
let selected;

const filter = () => queryOne("#span-filter", HTMLInputElement);
const isAgent = (/** @type {SpanRow} */ row) => row.element.classList.contains("is-agent");

/** @param {SpanRow} row */
function* ancestorsOf(row) {
  for (let above = row.parent; above; above = above.parent) yield above;
}

function readRows() {
  /** @type {SpanRow[]} */
  const lastAtDepth = [];
  rows = queryAll(".span-list [data-span]").map((element) => {
    const [id, depth, expanded] = [element.dataset.span ?? "", Number(element.dataset.depth), element.getAttribute("aria-expanded")];
    if (!isFolded.has(id)) isFolded.set(id, expanded === "false");
    lastAtDepth[depth] = { element, id, parent: lastAtDepth[depth - 1], hasChildren: expanded !== null };
    return /** @type {SpanRow} */ (lastAtDepth[depth]);
  });
  selected = rows.find((row) => row.element.hasAttribute("aria-current"));
}

/** Returns the rows whose names have the filter's text, with the rows above them. */
function matchingRows() {
  const text = filter().value.trim().toLowerCase();
  if (!text) return undefined;
  const matching = new Set();
  for (const row of rows.toReversed()) {
    if (matching.has(row) || row.element.firstElementChild?.textContent.toLowerCase().includes(text)) matching.add(row).add(row.parent);
  }
  return matching;
}

/** Hides the rows that are folded away. While there is a filter, it hides those that do not match instead. */
function showRows() {
  const matching = matchingRows();
  for (const row of rows) {
    const { element, parent } = row;
    const isHidden = matching ? !matching.has(row) : parent !== undefined && (parent.element.hasAttribute("hidden") || isFolded.get(parent.id) === true);
    element.toggleAttribute("hidden", isHidden);
    const expanded = String(matching !== undefined || !isFolded.get(row.id));
    if (row.hasChildren && element.getAttribute("aria-expanded") !== expanded) element.setAttribute("aria-expanded", expanded);
  }
  // The browser does not lay out a chunk that is off screen, so it must be told the chunk's height.
  for (const chunk of queryAll(".span-list .chunk")) {
    const shown = chunk.querySelectorAll(":scope > :not([hidden])").length;
    chunk.style.height = `calc(${shown} * var(--row-height))`;
    chunk.hidden = shown === 0;
  }
  queryOne("#no-matching-span", HTMLElement).hidden = matching?.size !== 0;
}

/**
 * @param {SpanRow} row
 * @param {ScrollLogicalPosition} block
 */
function markSelected(row, block) {
  selected?.element.removeAttribute("aria-current");
  selected = row;
  row.element.setAttribute("aria-current", "true");
  if (row.element.hidden) {
    filter().value = "";
    for (const above of ancestorsOf(row)) isFolded.set(above.id, false);
    showRows();
  }
  row.element.scrollIntoView({ block });
}

/** @param {SpanRow} row */
async function loadDetails(row) {
  replacePanes(isSavedReport ? embeddedFragment(`span ${row.element.dataset.position}`) : await fetchPanes("span"));
}

/** @param {SpanRow | undefined} row */
function select(row) {
  if (!row) return;
  const url = new URL(location.href);
  url.searchParams.set("tab", "spans");
  url.searchParams.set("span", row.id);
  history.replaceState(null, "", url);
  markSelected(row, "nearest");
  void loadDetails(row);
}

/**
 * @param {SpanRow} row
 * @param {boolean} folded
 */
function setFolded(row, folded) {
  isFolded.set(row.id, folded);
  showRows();
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  const current = selected;
  if (!isShortcut(event) || !current || closest(event, "#span-details")) return;
  const [before, after] = [rows.slice(0, rows.indexOf(current)), rows.slice(rows.indexOf(current) + 1)];
  const isShown = (/** @type {SpanRow} */ row) => !row.element.hidden;
  const isProblem = (/** @type {SpanRow} */ row) => row.element.classList.contains("is-problem");
  /** @type {Record<string, () => void>} */
  const actions = {
    ArrowUp: () => select(before.findLast(isShown)),
    ArrowDown: () => select(after.find(isShown)),
    ArrowLeft: () => (current.hasChildren && !isFolded.get(current.id) ? setFolded(current, true) : select(current.parent)),
    ArrowRight: () => setFolded(current, false),
    Home: () => select(rows.find(isShown)),
    End: () => select(rows.findLast(isShown)),
    n: () => select(after.find(isProblem) ?? rows.find(isProblem)),
  };
  const action = actions[event.key];
  if (!action) return;
  event.preventDefault();
  action();
}

/** @param {MouseEvent} event */
function onClick(event) {
  const folds = closest(event, "[data-fold]")?.dataset.fold;
  if (folds) {
    const insideAgents = new Set();
    for (const row of rows) {
      if (row.parent && (insideAgents.has(row.parent) || isAgent(row.parent))) insideAgents.add(row);
      isFolded.set(row.id, folds === "agents" && isAgent(row) && insideAgents.has(row));
    }
    showRows();
  }
  const link = closest(event, "[data-span]");
  const row = rows.find(({ element }) => element === link);
  if (!row || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  if (row.hasChildren && closest(event, "i")) setFolded(row, !isFolded.get(row.id));
  else select(row);
}

export function enableSpanList() {
  readRows();
  showRows();
  const named = rows.find((row) => row.id === new URLSearchParams(location.search).get("span"));
  const first = named ?? selected;
  // In a short window, scrolling to the span would move the verdict out of sight, so undo that.
  const top = scrollY;
  if (first) markSelected(first, "center");
  scrollTo({ top });
  if (isSavedReport && named) void loadDetails(named);
  queryOne("main", HTMLElement).addEventListener("refreshed", () => {
    if (!document.querySelector("#span-panes")) return;
    readRows();
    showRows();
  });
  filter().addEventListener("input", showRows);
  document.addEventListener("keydown", onKey);
  document.addEventListener("click", onClick);
}
