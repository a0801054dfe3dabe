// Loads the panes of the selected step or span, and puts them in place of those that are shown.

import { queryAll } from "./dom.js";

/** @type {AbortController | undefined} */
let pendingRequest;

/**
 * Fetches the panes for the page's URL. Resolves to an empty list if a later request has replaced this one.
 * @param {"step" | "span"} part
 */
export async function fetchPanes(part) {
  pendingRequest?.abort();
  pendingRequest = new AbortController();
  const { signal } = pendingRequest;
  const url = new URL(location.href);
  url.searchParams.set("part", part);
  try {
    const response = await fetch(url, { signal });
    if (!response.ok) throw new Error(response.statusText);
    return Array.from(new DOMParser().parseFromString(await response.text(), "text/html").body.children);
  } catch {
    // The run or the server is gone. Reloading shows the proper error page.
    if (!signal.aborted) location.reload();
    return [];
  }
}

/**
 * Replaces each pane that has the id of one of `panes`. Expanded sections stay expanded.
 * @param {Element[]} panes
 */
export function replacePanes(panes) {
  const sections = () => queryAll("[data-collapsible]");
  const wasOpen = new Map(sections().map((section) => [section.dataset.collapsible, section.hasAttribute("open")]));
  for (const pane of panes) document.getElementById(pane.id)?.replaceWith(pane);
  for (const section of sections()) {
    section.toggleAttribute("open", wasOpen.get(section.dataset.collapsible) ?? section.hasAttribute("open"));
  }
}
