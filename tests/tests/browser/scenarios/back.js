// The browser's Back and Forward move through time, and leave the rest alone.

import assert from "node:assert/strict";
import { play } from "../browser.js";

await play(async (view, lines) => {
  const { page } = view;
  const failure = await view.moment();
  await view.ask("index", /^Where did/);
  await view.print(lines.list, "{index}");
  await view.watch("index * 2");
  const assertAt = async (/** @type {number} */ line, /** @type {string} */ double) => {
    await view.line(line).and(page.locator(".present")).waitFor();
    await view.settle();
    assert.deepEqual(
      [await view.rows.locator(".text").allInnerTexts(), await view.valueOf("index * 2")],
      [["3"], double],
    );
  };

  await page.evaluate(() => history.back());
  await assertAt(lines.panic, "6");
  assert.equal(await view.moment(), failure);
  await view.reload();
  await assertAt(lines.panic, "6");
  await page.evaluate(() => history.forward());
  await assertAt(lines.change, "2");
  assert.match(await view.news.innerText(), /about to change/);
});
