// The last two of twelve threads race, in runs whose long names differ by a word.

import assert from "node:assert/strict";
import { isInSight, play } from "../browser.js";

await play(async (view) => {
  const { page } = view;
  const threads = await view.findings.first().locator(".visit .chip").allInnerTexts();
  assert.deepEqual([...new Set(threads)].sort(), ["12", "13"]);
  for (const width of [1400, 900]) {
    await page.setViewportSize({ width, height: 900 });
    for (const label of await view.lane("thread 12").or(view.lane("thread 13")).all())
      assert.ok(await isInSight(label));
    const words = await page.locator(".run-name .own").all();
    for (const word of words) {
      assert.match(await word.innerText(), /^(pass|fail)$/);
      assert.ok(await word.evaluate((it) => it.clientWidth > 0 && it.scrollWidth <= it.clientWidth));
    }
    for (const word of await page.locator("header .own").all()) assert.ok(await isInSight(word));
  }
  assert.deepEqual([await page.locator(".pin").count(), await page.locator(".pin.beyond").count()], [4, 0]);
});
