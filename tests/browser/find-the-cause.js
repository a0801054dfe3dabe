// usage: find-the-cause.js URL, where the viewer serves the demo's runs
// Goes from Home to a failure's cause in two clicks. Then it adds a review, compares runs and cancels a query.

import assert from "node:assert/strict";
import { withPage } from "./browser.js";

await withPage(process.argv[2], async (page) => {
  await page.goto("/");
  await page.click("#suite-runs tbody tr:has(.badge.is-failed) td.time");
  await page.click("#failures article .reason");
  await page.waitForSelector("#divergence[data-kind=app]");
  assert.match(await page.textContent("#divergence .is-subject"), /NaN/);
  assert.match(await page.textContent("#divergence .is-baseline"), /¥49/);
  await page.waitForFunction(() => Array.from(document.querySelectorAll("#divergence img")).filter((image) => image.naturalWidth).length === 2);

  await page.click("text=Note or review");
  await page.selectOption("select[name=blame]", "app_bug");
  await page.click("dialog >> text=Save");
  await page.waitForSelector(".title >> text=App bug");
  await page.click("text=Compare with the last pass");
  await page.waitForSelector(".is-first-difference");

  await page.goto("/");
  for (const row of [0, 1]) await page.locator("#suite-runs .pick").nth(row).click();
  await page.click("#suite-runs >> text=Compare selected");
  await page.waitForSelector("#changes >> text=Newly failing");

  await page.goto("/sql");
  await page.fill("textarea", "SELECT max(a.value * b.value) FROM range(1000000) a, range(1000000) b");
  // This runs inside the page, because Playwright's own click would wait for the navigation that it is meant to cancel.
  const wasOffered = await page.evaluate(async () => {
    const cancel = document.querySelector("#cancel");
    document.querySelector("#query").requestSubmit();
    await new Promise((resolve) => setTimeout(resolve, 500));
    const wasShown = !cancel.hidden;
    cancel.click();
    return wasShown;
  });
  assert(wasOffered);
  assert.match(page.url(), /\/sql$/);
  assert.match(await page.inputValue("textarea"), /^SELECT max/);
  console.log("found");
});
