// Measures how long a run's page takes to load and to show another step. table.py runs this script.
//
// usage: node tests/benches/usable.js ours|python ADDRESS STEPS

import assert from "node:assert/strict";
import { withPage } from "../browser/browser.js";

const PRESSES = 40;
const [tool, address, steps] = process.argv.slice(2);

/** Runs in the page. It resolves when the image has loaded and the browser has drawn it. */
async function waitUntilDrawn(selector) {
  const frame = () => new Promise(requestAnimationFrame);
  while (!document.querySelector(selector)) await frame();
  await document.querySelector(selector).decode();
  await frame();
  await new Promise((resolve) => setTimeout(resolve));
}

async function pressArrow(page) {
  const shown = await page.evaluate(() => Number(document.querySelector("#phone").dataset.shownStep));
  const [key, next] = shown > steps / 2 ? ["ArrowLeft", shown - 1] : ["ArrowRight", shown + 1];
  const began = performance.now();
  await page.keyboard.press(key);
  await page.evaluate(waitUntilDrawn, `#phone[data-shown-step="${next}"] img`);
  return performance.now() - began;
}

/** The Python tool's page has no keyboard shortcuts. This uses the mouse, because Playwright's click() is slow on a huge page. */
async function clickStep(page) {
  const { x, y } = await page.evaluate(() => {
    const picture = document.querySelectorAll(".step-shot img")[1];
    picture.scrollIntoView({ block: "center", behavior: "instant" });
    return picture.decode().then(() => {
      const box = picture.getBoundingClientRect();
      return { x: box.x + box.width / 2, y: box.y + box.height / 2 };
    });
  });
  await page.mouse.click(x, y);
  await page.evaluate(waitUntilDrawn, ".lightbox img");
}

const [showAnotherStep, stepRows] = tool === "ours" ? [pressArrow, ".step-list [data-step]"] : [clickStep, ".step-shot img"];

await withPage(new URL(address).origin, async (page) => {
  // Chromium is still starting for a while after its first page opens. Wait, so that this time is not counted.
  await page.setContent("<p>Ready 就绪");
  await page.waitForTimeout(2000);

  const began = performance.now();
  await page.goto(address, { timeout: 0 });
  await showAnotherStep(page);
  const seconds = (performance.now() - began) / 1000;

  const presses = [];
  while (tool === "ours" && presses.length < PRESSES) presses.push(await pressArrow(page));
  const listed = await page.evaluate((rows) => document.querySelectorAll(rows).length, stepRows);
  assert.equal(listed, Number(steps), "the page lists every step");
  console.log(JSON.stringify({ seconds, presses }));
});
