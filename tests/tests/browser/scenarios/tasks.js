// A task that is aborted while it sleeps.

import assert from "node:assert/strict";
import { boxOf, play } from "../browser.js";

await play(async (view, lines) => {
  const { page } = view;
  const label = view.lane("aborted");
  assert.equal(await label.locator(".chip.task").innerText(), "1");

  await view.click(label);
  assert.equal(await page.locator(".stack .chip.task").innerText(), "1");

  const [{ y, height }, { x, width }] = [await boxOf(label), await boxOf(page.locator("canvas"))];
  /** Points along the lane until the tip says this. */
  const find = async (/** @type {RegExp} */ words) => {
    for (let at = x + width - 2; at > x; at -= 10) {
      await page.mouse.move(at, y + height / 2);
      await view.settle();
      if (words.test((await page.locator(".tip").allInnerTexts()).join())) return at;
    }
    assert.fail(`no tip says ${words}`);
  };
  const visit = async (/** @type {RegExp} */ words) => view.clickAt(await find(words), y + height / 2);
  await visit(new RegExp(`^waiting for a timer[^]*faults.rs:${lines.halfway}`));
  assert.deepEqual([await view.presentLine(), await view.valueOf("accounts")], [lines.halfway, "[0, 0]"]);
  await visit(/was aborted/);
  assert.match(await view.news.innerText(), new RegExp(`^cancelled[^]*, by faults.rs:${lines.abort}$`));
});
