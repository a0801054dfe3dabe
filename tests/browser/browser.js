// Chromium, with a page on which any error or request to elsewhere fails the test.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { chromium } from "playwright-core";

function findChromium() {
  const names = ["chromium", "chromium-browser", "google-chrome", "chrome.exe"];
  const onPath = process.env.PATH.split(delimiter).flatMap((folder) => names.map((name) => join(folder, name)));
  const found = process.env.CHROMIUM ?? onPath.find(existsSync);
  assert(found, "put Chromium on PATH, or name it in CHROMIUM");
  return found;
}

export async function withPage(baseURL, use, options = {}) {
  const browser = await chromium.launch({ executablePath: findChromium(), args: ["--disable-quic"] });
  try {
    const page = await browser.newPage({ baseURL, viewport: { width: 1440, height: 900 }, locale: "en-GB", ...options });
    const faults = [];
    const fault = (what) => faults.push(`${page.url()}: ${what}`);
    page.on("console", (message) => ["error", "warning"].includes(message.type()) && fault(message.text()));
    page.on("pageerror", fault);
    page.on("dialog", (dialog) => fault(`a dialog: ${dialog.message()}`) && dialog.dismiss());
    page.on("request", (request) => /^http/.test(request.url()) && !request.url().startsWith(baseURL) && fault(request.url()));
    await use(page);
    assert.deepEqual(faults, []);
  } finally {
    await browser.close();
  }
}
