// Moves between a run's steps without reloading the page. The URL always names the step that is shown.

import { closest, queryAll, queryOne } from "./dom.js";
import { isSavedReport, embeddedFragment } from "./embedded.js";
import { fetchPanes, replacePanes } from "./panes.js";

const video = document.querySelector("video");
let rows = queryAll(".step-list [data-step]");
let selected = "";
let initialStep = "";

const phone = () => queryOne("#phone", HTMLElement);

/**
 * Returns false if the key has a modifier, or was pressed in a control that needs it.
 * @param {KeyboardEvent} event
 */
export function isShortcut(event) {
  return !(event.ctrlKey || event.metaKey || event.altKey || closest(event, "input, textarea, select, video, dialog"));
}

/** @param {string} step */
function markSelected(step) {
  const hasMoved = step !== selected;
  selected = step;
  for (const marked of queryAll("[data-step][aria-current]")) marked.removeAttribute("aria-current");
  // The strip of a long run omits steps, so mark the last thumbnail at or before the selected step.
  const inStrip = queryAll(".thumbnails [data-step]").findLast((frame) => Number(frame.dataset.step) <= Number(step))?.dataset.step;
  for (const element of queryAll(`.step-list [data-step="${step}"], .strip [data-step="${inStrip ?? step}"]`)) {
    element.setAttribute("aria-current", "step");
    if (!hasMoved) continue;
    element.closest("details")?.setAttribute("open", "");
    if (element instanceof HTMLAnchorElement) element.scrollIntoView({ block: "nearest", inline: "nearest" });
  }
}

/**
 * Shows or hides the video to match the selected screen tab.
 * @param {boolean} seeks Whether to move the video to the selected step.
 */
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

function embeddedPanes() {
  const parameters = new URLSearchParams(location.search);
  const step = parameters.get("step") ?? initialStep;
  return [...embeddedFragment(`phone ${step} ${parameters.get("screen") ?? "action"}`), ...embeddedFragment(`details ${step}`)];
}

/**
 * Replaces the screenshot and details panes with those of the step in the URL.
 * @param {boolean} seeks
 */
async function loadPanes(seeks) {
  const panes = isSavedReport ? embeddedPanes() : await fetchPanes("step");
  if (panes.length === 0) return;
  replacePanes(panes);
  markSelected(phone().dataset.shownStep ?? "");
  syncRecording(seeks);
}

/**
 * @param {string | undefined} step
 * @param {{ screen?: string, addsHistoryEntry?: boolean, seeks?: boolean }} options
 */
function goToStep(step, { screen, addsHistoryEntry = false, seeks = true } = {}) {
  if (!step) return;
  const url = new URL(location.href);
  url.hash = "";
  url.searchParams.set("step", step);
  if (screen) url.searchParams.set("screen", screen);
  // Only a click adds a history entry. Holding down an arrow key would add hundreds.
  if (addsHistoryEntry) history.pushState(null, "", url);
  else history.replaceState(null, "", url);
  markSelected(step);
  void loadPanes(seeks);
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
  goToStep(move()?.dataset.step);
}

/** @param {MouseEvent} event */
function onClick(event) {
  const link = closest(event, "[data-step], [data-screen-tab]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  goToStep(link.dataset.step ?? selected, { screen: link.dataset.screenTab, addsHistoryEntry: true });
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
  image.dataset.originalSrc ??= image.src;
  image.src = other instanceof HTMLImageElement ? other.src : image.dataset.originalSrc;
  image.parentElement?.classList.toggle("is-previewing", other !== null);
}

export function enableStepNavigation() {
  // A running run may have no step yet.
  const shownStep = () => document.getElementById("phone")?.dataset.shownStep ?? "";
  initialStep = shownStep();
  // In a short window, scrolling to the step would move the verdict out of sight, so undo that.
  const top = scrollY;
  markSelected(initialStep);
  scrollTo({ top });
  syncRecording(true);
  if (isSavedReport) void loadPanes(false);
  queryOne("main", HTMLElement).addEventListener("refreshed", () => {
    rows = queryAll(".step-list [data-step]");
    markSelected(shownStep());
  });
  document.addEventListener("keydown", onKey);
  document.addEventListener("click", onClick);
  // `mouseover` would also fire when the arrow keys scroll a row under a pointer that is not moving.
  document.addEventListener("mousemove", preview);
  addEventListener("popstate", () => void loadPanes(true));
  video?.addEventListener("timeupdate", () => {
    const playing = rows.findLast((row) => Number(row.dataset.seconds) <= video.currentTime)?.dataset.step;
    if (!video.paused && playing !== selected) goToStep(playing, { seeks: false });
  });
}
