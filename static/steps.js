// Moving between steps without a reload. The address always names what is shown.

import { all, closest, one } from "./dom.js";
import { isFile, storedPart } from "./stored.js";

const video = document.querySelector("video");
let rows = all(".step-list [data-step]");
let selected = "";
let firstShown = "";
/** @type {AbortController | undefined} */
let loading;

const phone = () => one("#phone", HTMLElement);

/** @param {KeyboardEvent} event */
export function isShortcut(event) {
  return !(event.ctrlKey || event.metaKey || event.altKey || closest(event, "input, textarea, select, video, dialog"));
}

/** @param {string} step */
function markSelected(step) {
  const hasMoved = step !== selected;
  selected = step;
  for (const marked of all("[data-step][aria-current]")) marked.removeAttribute("aria-current");
  // The strip of a long run has only some steps, and each stands for those up to the next.
  const inStrip = all(".film [data-step]").findLast((frame) => Number(frame.dataset.step) <= Number(step))?.dataset.step;
  for (const element of all(`.step-list [data-step="${step}"], .strip [data-step="${inStrip ?? step}"]`)) {
    element.setAttribute("aria-current", "step");
    if (!hasMoved) continue;
    element.closest("details")?.setAttribute("open", "");
    if (element instanceof HTMLAnchorElement) element.scrollIntoView({ block: "nearest", inline: "nearest" });
  }
}

/** @param {boolean} seeks */
function syncRecording(seeks) {
  if (!video || !selected) return;
  video.hidden = phone().dataset.screen !== "recording";
  if (video.hidden) {
    video.pause();
  } else if (seeks) {
    video.preload = "auto";
    video.currentTime = Number(rows.find((row) => row.dataset.step === selected)?.dataset.seconds);
  }
}

/** Resolves to nothing if a later request has taken its place. */
async function fetchPanes() {
  loading?.abort();
  loading = new AbortController();
  const { signal } = loading;
  const address = new URL(location.href);
  address.searchParams.set("part", "step");
  try {
    const response = await fetch(address, { signal });
    if (!response.ok) throw new Error(response.statusText);
    return Array.from(new DOMParser().parseFromString(await response.text(), "text/html").body.children);
  } catch {
    // The run or the server is gone, and a whole page says so best.
    if (!signal.aborted) location.reload();
    return [];
  }
}

function storedPanes() {
  const asked = new URLSearchParams(location.search);
  const step = asked.get("step") ?? firstShown;
  return [...storedPart(`phone ${step} ${asked.get("screen") ?? "action"}`), ...storedPart(`details ${step}`)];
}

/**
 * Replaces the phone and the details with those that the address names.
 * @param {boolean} seeks
 */
async function load(seeks) {
  const panes = isFile ? storedPanes() : await fetchPanes();
  if (panes.length === 0) return;
  const folds = new Map(all("[data-fold]").map((fold) => [fold.dataset.fold, fold.hasAttribute("open")]));
  for (const pane of panes) document.getElementById(pane.id)?.replaceWith(pane);
  for (const fold of all("[data-fold]")) fold.toggleAttribute("open", folds.get(fold.dataset.fold) ?? fold.hasAttribute("open"));
  markSelected(phone().dataset.shownStep ?? "");
  syncRecording(seeks);
}

/**
 * @param {string | undefined} step
 * @param {{ screen?: string, remembers?: boolean, seeks?: boolean }} how
 */
function go(step, { screen, remembers = false, seeks = true } = {}) {
  if (!step) return;
  const address = new URL(location.href);
  address.hash = "";
  address.searchParams.set("step", step);
  if (screen) address.searchParams.set("screen", screen);
  // Holding an arrow key down should not fill the Back button.
  history[remembers ? "pushState" : "replaceState"](null, "", address);
  markSelected(step);
  void load(seeks);
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  if (!isShortcut(event)) return;
  const position = rows.findIndex((row) => row.dataset.step === selected);
  const isProblem = (/** @type {HTMLElement} */ row) => row.classList.contains("is-problem");
  /** @type {Record<string, () => HTMLElement | undefined>} */
  const moves = {
    ArrowLeft: () => rows[position - 1],
    ArrowUp: () => rows[position - 1],
    ArrowRight: () => rows[position + 1],
    ArrowDown: () => rows[position + 1],
    Home: () => rows[0],
    End: () => rows.at(-1),
    n: () => rows.slice(position + 1).find(isProblem) ?? rows.find(isProblem),
  };
  const move = moves[event.key];
  if (!move) return;
  event.preventDefault();
  go(move()?.dataset.step);
}

/** @param {MouseEvent} event */
function onClick(event) {
  const link = closest(event, "[data-step], [data-screen-tab]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  go(link.dataset.step ?? selected, { screen: link.dataset.screenTab, remembers: true });
}

/**
 * Shows the screen of the step under the pointer, until the pointer leaves it.
 * @param {MouseEvent} event
 */
function preview(event) {
  const image = document.querySelector("#phone img");
  if (!(image instanceof HTMLImageElement)) return;
  const step = closest(event, "[data-step]")?.dataset.step;
  const other = step && step !== selected ? document.querySelector(`.strip [data-step="${step}"] img`) : null;
  image.dataset.own ??= image.src;
  image.src = other instanceof HTMLImageElement ? other.src : image.dataset.own;
  image.parentElement?.classList.toggle("is-previewing", other !== null);
}

export function enableStepping() {
  // A running run may have no step yet.
  const shownStep = () => document.getElementById("phone")?.dataset.shownStep ?? "";
  firstShown = shownStep();
  // In a low window, showing the step would scroll the verdict away.
  const top = scrollY;
  markSelected(firstShown);
  scrollTo({ top });
  syncRecording(true);
  if (isFile) void load(false);
  one("main", HTMLElement).addEventListener("refreshed", () => {
    rows = all(".step-list [data-step]");
    markSelected(shownStep());
  });
  document.addEventListener("keydown", onKey);
  document.addEventListener("click", onClick);
  // Not `mouseover`, which also fires when the arrow keys scroll a row under a resting pointer.
  document.addEventListener("mousemove", preview);
  addEventListener("popstate", () => void load(true));
  video?.addEventListener("timeupdate", () => {
    const playing = rows.findLast((row) => Number(row.dataset.seconds) <= video.currentTime)?.dataset.step;
    if (!video.paused && playing !== selected) go(playing, { seeks: false });
  });
}
