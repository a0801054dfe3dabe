// usage: saved-report.js REPORT.html
// Checks that the report of the demo's last suite run works from disk, with its filters, steps and tabs.

import assert from "node:assert/strict";
import { pathToFileURL } from "node:url";
import { withPage } from "./browser.js";

const address = pathToFileURL(process.argv[2]).href;

await withPage("file://", async (page) => {
  const waitForImages = (selector, count) =>
    page.waitForFunction(
      ([selector, count]) => Array.from(document.querySelectorAll(selector)).filter((image) => image.naturalWidth > 0).length >= count,
      [selector, count],
    );
  await page.goto(address);
  await waitForImages(".failure img", 1);
  await page.click(".chips a:has(.is-passed)");
  await page.waitForURL(/status=passed/);
  assert.equal(await page.locator("#cases tbody tr:visible").count(), 3);
  await page.goBack();

  await page.click(".failure h3 a");
  await waitForImages("#divergence img, #phone img", 3);
  const last = Number(await page.getAttribute("#phone", "data-shown-step"));
  await page.keyboard.press("ArrowLeft");
  await page.waitForSelector(`#phone[data-shown-step="${last - 1}"]`);
  assert.match(await page.textContent("#step-details"), /Place order/);
  await page.click('[data-screen-tab="after"]');
  await page.reload();
  await page.waitForSelector(`#phone[data-shown-step="${last - 1}"][data-screen="after"]`);
  await waitForImages("#phone img", 1);

  for (const [tab, selector] of [["calls", ".rows"], ["events", ".event-list"], ["console", "pre.block"], ["details", ".details-tab"], ["screens", ".screen-grid"]]) {
    await page.click(`.tabs a[href="?tab=${tab}"]`);
    await page.waitForSelector(`.tab-body${selector}, .tab-body ${selector}`);
  }
  await waitForImages(".screen-grid img", last);
  await page.click('.screen-grid [data-step="2"]');
  await page.waitForSelector('#phone[data-shown-step="2"]');
  assert.equal(await page.locator('[href^="/"], [src^="/"], form').count(), 0);
  await page.click(".crumbs a");
  await page.waitForURL(address);
});
console.log("read");
