// A saved report has no server, so this script applies the URL's `tab` and `status` parameters.

import { queryAll } from "./dom.js";
import { attachFiles, embeddedFragment } from "./embedded.js";

const parameters = new URLSearchParams(location.search);

/**
 * Marks the links whose parameter `name` has the same value as in the page's URL.
 * @param {string} links A selector.
 * @param {string} name
 */
function markCurrent(links, name) {
  for (const link of queryAll(links)) {
    const isCurrent = new URL(link.getAttribute("href") ?? "", location.href).searchParams.get(name) === parameters.get(name);
    if (isCurrent) link.setAttribute("aria-current", "true");
    else link.removeAttribute("aria-current");
  }
}

attachFiles(document);

const defaultTab = document.querySelector(".tabs")?.getAttribute("data-default-tab");
if (defaultTab && !parameters.has("tab") && !parameters.has("step")) parameters.set("tab", defaultTab);
const tab = embeddedFragment(`tab ${parameters.get("tab")}`);
if (tab.length > 0) {
  document.querySelector("#panes")?.replaceWith(...tab);
  markCurrent(".tabs a", "tab");
}

const status = parameters.get("status");
if (status) {
  for (const row of queryAll("[data-statuses]")) row.hidden = !row.dataset.statuses?.split(" ").includes(status);
  markCurrent(".chips a", "status");
}
