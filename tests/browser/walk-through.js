// usage: walk-through.js URL
// Goes from Home to a failed case, moves through its steps, adds a note, and finds that note with SQL.

import assert from "node:assert/strict";
import { withPage } from "./browser.js";

await withPage(
  process.argv[2],
  async (page) => {
    const waitForStep = (step) => page.waitForSelector(`#phone[data-shown-step="${step}"]`);
    await page.goto("/");
    await page.selectOption("select[name=status]", "failed");
    await page.waitForURL(/status=failed/);
    await page.click("#suite-runs td.time");
    await page.click("#failures article");
    await waitForStep(2);

    await page.evaluate(() => (window.wasNotReloaded = true));
    await page.keyboard.press("ArrowLeft");
    await waitForStep(1);
    assert.match(page.url(), /\?step=1$/);
    assert.equal(await page.textContent(".thought"), "I tap the button.");
    await page.keyboard.press("n");
    await waitForStep(2);
    await page.click('.strip .frame[data-step="1"]');
    await waitForStep(1);
    await page.goBack();
    await waitForStep(2);
    await page.keyboard.press("ArrowUp");
    await waitForStep(1);
    assert.equal(await page.evaluate(() => window.wasNotReloaded), true);

    await page.hover('[data-bounds] >> text=Button');
    assert.equal(await page.getAttribute("#phone .highlight", "y"), "300");
    await page.click("#phone .touch", { force: true });
    assert.match(await page.textContent(".is-highlighted"), /登录/);

    await page.click("[data-screen-tab=after]");
    await page.waitForSelector('#phone img[src$="0001.jpeg"]');
    await page.reload();
    await page.waitForSelector('#phone[data-shown-step="1"][data-screen=after]');

    await page.click("text=Copy as Markdown");
    await page.waitForSelector("#toast:visible");
    assert.match(await page.evaluate(() => navigator.clipboard.readText()), /^\*\*Failed[^]*Reason: Judged[^]*1\. tap “登录” #3/);

    await page.click("text=Note on this step");
    await page.fill("dialog textarea", "点错了 <b>");
    await page.keyboard.press("ArrowRight");
    await page.click("dialog >> text=Save");
    assert.match(await page.textContent("#step-details .note"), /点错了 <b>/);

    await page.click("text=中文");
    await page.waitForSelector("h2:text('第 1 步')");
    await page.click(".main-nav >> text=SQL");
    await page.waitForLoadState();
    await page.fill("textarea", "SELECT ");
    await page.click("[data-insert=run_id]");
    await page.keyboard.type(" FROM feedback");
    await page.keyboard.press("Control+Enter");
    await page.click(".result a");
    await page.waitForURL(/bad_0000000a$/);
    console.log("walked");
  },
  { permissions: ["clipboard-read", "clipboard-write"] },
);
