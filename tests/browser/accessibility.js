// Each page that is named, in both languages and themes at 1024 px: no serious finding, and no sideways scrolling.

import assert from "node:assert/strict";
import axe from "axe-core";
import { withPage } from "./browser.js";

const [baseURL, ...paths] = process.argv.slice(2);
const findings = [];

for (const [locale, colorScheme] of [["en-GB", "light"], ["en-GB", "dark"], ["zh-CN", "light"], ["zh-CN", "dark"]]) {
  const check = async (page) => {
    for (const path of paths) {
      const find = (what) => findings.push(`${path} (${locale}, ${colorScheme}): ${what}`);
      await page.goto(path);
      await page.evaluate(axe.source);
      const { violations } = await page.evaluate(() => window.axe.run({ preload: false, resultTypes: ["violations"] }));
      for (const { id, nodes } of violations.filter(({ impact }) => ["serious", "critical"].includes(impact))) {
        find(`${id} at ${nodes[0].target}: ${nodes[0].failureSummary}`);
      }
      if (await page.evaluate(() => document.documentElement.scrollWidth > innerWidth)) find("it scrolls sideways");
    }
  };
  await withPage(baseURL, check, { locale, colorScheme, viewport: { width: 1024, height: 768 } });
}
assert(findings.length === 0, findings.join("\n"));
console.log(`checked ${paths.length}`);
