// usage: open-pages.js URL PATH...
// Opens each page, loads all its images, and prints how many of its own screenshots each one has.

import assert from "node:assert/strict";
import { withPage } from "./browser.js";

const [address, ...paths] = process.argv.slice(2);
const screenshots = {};

await withPage(address, async (page) => {
  for (const path of paths) {
    assert.equal((await page.goto(path)).status(), 200, path);
    const sources = await page.evaluate(async () => {
      for (const image of document.images) image.loading = "eager";
      await Promise.all([...document.images].map((image) => image.decode()));
      return [...document.images].map((image) => image.src);
    });
    assert.equal(await page.locator("h1").count(), 1, path);
    const ownFolder = `${path.replace("/runs/", "/files/")}/`;
    screenshots[path] = new Set(sources.filter((source) => decodeURI(source).includes(ownFolder))).size;
  }
});
console.log(JSON.stringify(screenshots));
