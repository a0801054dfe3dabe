// In a saved page, shows the tab or the cases that the address names, as the server would.

import { all } from "./dom.js";
import { attachFiles, storedPart } from "./stored.js";

const asked = new URLSearchParams(location.search);

/**
 * @param {string} links
 * @param {string} name
 */
function markCurrent(links, name) {
  for (const link of all(links)) {
    const isCurrent = new URL(link.getAttribute("href") ?? "", location.href).searchParams.get(name) === asked.get(name);
    if (isCurrent) link.setAttribute("aria-current", "true");
    else link.removeAttribute("aria-current");
  }
}

attachFiles(document);

const tab = storedPart(`tab ${asked.get("tab")}`);
if (tab.length > 0) {
  document.querySelector("#panes")?.replaceWith(...tab);
  markCurrent(".tabs a", "tab");
}

const status = asked.get("status");
if (status) {
  for (const row of all("[data-statuses]")) row.hidden = !row.dataset.statuses?.split(" ").includes(status);
  markCurrent(".chips a", "status");
}
