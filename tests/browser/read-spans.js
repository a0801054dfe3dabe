// usage: read-spans.js URL SAVED_REPORT
// Reads the Spans tab of `large.json`, which has 100 sub-agents and one failed tool, and then a saved report.

import assert from "node:assert/strict";
import { pathToFileURL } from "node:url";
import { withPage } from "./browser.js";

const [address, savedReport] = process.argv.slice(2);

await withPage(address, async (page) => {
  const shownRows = () => page.locator(".span-list a:not([hidden])").count();
  const detailsHave = (text) => page.locator("#span-details", { hasText: text }).waitFor();

  await page.goto("/runs/large.json");
  await detailsHave("The card was declined");
  assert.equal(await shownRows(), 1 + 100 + 99, "only the sub-agent that failed begins unfolded");
  const { y } = await page.locator(".span-list [aria-current]").boundingBox();
  assert(y > 0 && y < 900, "the failed span is in view");

  await page.keyboard.press("ArrowUp");
  await page.keyboard.press("ArrowUp");
  await detailsHave("Question <5097>");
  await page.keyboard.press("ArrowLeft");
  await detailsHave("helper 5000");
  await page.keyboard.press("ArrowLeft");
  assert.equal(await shownRows(), 101);
  await page.keyboard.press("n");
  await detailsHave("The card was declined");

  await page.getByRole("button", { name: "Unfold all" }).click();
  assert.equal(await shownRows(), 9902);
  await page.getByRole("searchbox").fill("PAY");
  assert.equal(await shownRows(), 3);
  await page.getByRole("searchbox").fill("");
  await page.getByRole("button", { name: "Fold sub-agents" }).click();
  await page.locator(".span-list a", { hasText: "helper 200" }).first().locator("i").click();
  assert.equal(await shownRows(), 101 + 98);

  await page.getByRole("link", { name: "Show other spans (1)" }).click();
  await page.locator(".span-list a", { hasText: "GET /health" }).click();
  await page.reload();
  await detailsHave("GET /health");

  await page.getByRole("link", { name: "Conversation" }).click();
  await page.locator("#step-2").getByRole("link", { name: "Span" }).click();
  await detailsHave("Question <103>");

  await page.goto(pathToFileURL(savedReport).href);
  await page.locator(".span-list a", { hasText: "chat" }).first().click();
  await detailsHave("Question <101>");
  await page.locator("#span-details").getByRole("link", { name: "Step 1" }).click();
  await page.locator("#step-details").waitFor();
});
console.log("read");
