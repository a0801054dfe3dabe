// In the demo: from Home to a failure's cause in two clicks, and on to a review, a comparison and a cancelled query.

import assert from "node:assert/strict";
import { withPage } from "./browser.js";

await withPage(process.argv[2], async (page) => {
  await page.goto("/");
  await page.click("#suite-runs tbody tr:has(.badge.is-failed) td.time");
  await page.click("#failures article .reason");
  await page.waitForSelector("#parting[data-kind=app]");
  assert.match(await page.textContent("#parting .is-subject"), /NaN/);
  assert.match(await page.textContent("#parting .is-baseline"), /¥49/);
  await page.waitForFunction(() => Array.from(document.querySelectorAll("#parting img")).filter((image) => image.naturalWidth).length === 2);

  await page.click("text=Note or review");
  await page.selectOption("select[name=blame]", "app_bug");
  await page.click("dialog >> text=Save");
  await page.waitForSelector(".title >> text=App bug");
  await page.click("text=Compare with the last pass");
  await page.waitForSelector(".is-the-parting");

  await page.goto("/");
  for (const row of [0, 1]) await page.locator("#suite-runs .pick").nth(row).click();
  await page.click("#suite-runs >> text=Compare the two");
  await page.waitForSelector("#changes >> text=Newly failing");

  await page.goto("/sql");
  await page.fill("textarea", "SELECT max(a.value * b.value) FROM range(1000000) a, range(1000000) b");
  // Playwright would wait for the navigation, which is the very thing to be stopped.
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
