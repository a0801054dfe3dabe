// usage: follow-live.js URL SUITE_PATH CASE_PATH
// Keeps Home, a suite run's page and a case's page open while the suite runs, and checks that they update.
// The script prints "watching" when all three are open. The caller then lets the suite continue.

import assert from "node:assert/strict";
import { withPage } from "./browser.js";

const [baseURL, suitePath, casePath] = process.argv.slice(2);

async function open(page, path) {
  await page.goto(path);
  await page.waitForSelector(".badge.is-running");
  await page.evaluate(() => (window.wasNotReloaded = true));
}

const setHidden = (page, isHidden) =>
  page.evaluate((value) => {
    Object.defineProperty(document, "hidden", { value, configurable: true });
    document.dispatchEvent(new Event("visibilitychange"));
  }, isHidden);

const readState = (page) => page.evaluate(() => [window.wasNotReloaded, scrollY, location.href]);

await withPage(baseURL, (home) =>
  withPage(baseURL, (suite) =>
    withPage(
      baseURL,
      async (run) => {
        await open(home, "/");
        await open(suite, suitePath);
        await open(run, `${casePath}?step=1`);
        await home.fill("input[type=search]", "half typed");
        await run.evaluate(() => scrollTo(0, 120));
        const pages = [home, suite, run];
        const thumbnailCount = await run.locator(".strip .frame").count();
        const initialStates = await Promise.all(pages.map(readState));
        assert.equal(initialStates[2][1], 120);
        await suite.evaluate(() => {
          const realFetch = fetch;
          window.fetch = () => {
            window.fetch = realFetch;
            return Promise.reject(new Error("one request is lost"));
          };
        });
        // A hidden tab closes its stream. When it is shown again, it opens a new one and refreshes the page.
        const streamClosed = suite.waitForEvent("requestfailed", (request) => request.url().includes("/api/changes"));
        await setHidden(suite, true);
        await streamClosed;
        await setHidden(suite, false);
        await suite.waitForSelector("#offline:visible");
        console.log("watching");

        await run.waitForSelector(".badge.is-passed");
        assert((await run.locator(".strip .frame").count()) > thumbnailCount);
        assert.equal(await run.getAttribute("#phone", "data-shown-step"), "1");
        await suite.waitForSelector("#failures article");
        await home.waitForSelector("#suite-runs .badge.is-failed");
        await Promise.all(pages.map((page) => page.waitForSelector(".badge.is-running", { state: "detached" })));
        assert.deepEqual(await Promise.all(pages.map(readState)), initialStates);
        assert.equal(await home.inputValue("input[type=search]"), "half typed");
      },
      { viewport: { width: 1280, height: 500 } },
    ),
  ),
);
