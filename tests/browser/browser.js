// Opens a page in Chromium. Any console error, unexpected dialog or request to another server fails the test.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { chromium } from "playwright-core";

function findChromium() {
  const names = ["chromium", "chromium-browser", "google-chrome", "chrome.exe"];
  const onPath = process.env.PATH.split(delimiter).flatMap((folder) => names.map((name) => join(folder, name)));
  const found = process.env.CHROMIUM ?? onPath.find(existsSync);
  assert(found, "put Chromium on PATH, or set CHROMIUM to its path");
  return found;
}

export async function withPage(baseURL, use, options = {}) {
  const browser = await chromium.launch({ executablePath: findChromium(), args: ["--disable-quic"] });
  try {
    const page = await browser.newPage({ baseURL, viewport: { width: 1440, height: 900 }, locale: "en-GB", ...options });
    const problems = [];
    const report = (problem) => problems.push(`${page.url()}: ${problem}`);
    page.on("console", (message) => {
      if (["error", "warning"].includes(message.type())) report(message.text());
    });
    page.on("pageerror", report);
    page.on("dialog", (dialog) => {
      report(`a dialog: ${dialog.message()}`);
      return dialog.dismiss();
    });
    page.on("request", (request) => {
      if (request.url().startsWith("http") && !request.url().startsWith(baseURL)) report(request.url());
    });
    await use(page);
    assert.deepEqual(problems, []);
  } finally {
    await browser.close();
  }
}
