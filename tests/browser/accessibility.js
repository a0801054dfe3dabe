// usage: accessibility.js URL PATH...
// Checks each page in both languages and both themes, at a width of 1024 px.
// A page must have no serious accessibility violation and must not scroll sideways.

import assert from "node:assert/strict";
import axe from "axe-core";
import { withPage } from "./browser.js";

const [baseURL, ...paths] = process.argv.slice(2);
const findings = [];

for (const [locale, colorScheme] of [["en-GB", "light"], ["en-GB", "dark"], ["zh-CN", "light"], ["zh-CN", "dark"]]) {
  const check = async (page) => {
    for (const path of paths) {
      const report = (problem) => findings.push(`${path} (${locale}, ${colorScheme}): ${problem}`);
      await page.goto(path);
      await page.evaluate(axe.source);
      const { violations } = await page.evaluate(() => window.axe.run({ preload: false, resultTypes: ["violations"] }));
      for (const { id, nodes } of violations.filter(({ impact }) => ["serious", "critical"].includes(impact))) {
        report(`${id} at ${nodes[0].target}: ${nodes[0].failureSummary}`);
      }
      if (await page.evaluate(() => document.documentElement.scrollWidth > innerWidth)) report("it scrolls sideways");
    }
  };
  await withPage(baseURL, check, { locale, colorScheme, viewport: { width: 1024, height: 768 } });
}
assert(findings.length === 0, findings.join("\n"));
console.log(`checked ${paths.length}`);
