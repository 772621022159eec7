// A lost update. The store begins before the other load, and still comes after it.

import assert from "node:assert/strict";
import { boxOf, play } from "../browser.js";

await play(async (view, { swap, load, store }) => {
  assert.deepEqual([swap.first.line, swap.second.line], [store, load]);
  const card = view.findings.first();
  await card.locator(".text", { hasText: "COUNT.load" }).waitFor();
  assert.match(await card.innerText(), /^Order[^]*COUNT.store[^]*COUNT.load/);
  assert.deepEqual(await card.locator(".visit .link").allInnerTexts(), ["first", "second", "second", "first"]);

  const x = async (/** @type {number} */ run, /** @type {string} */ label) => (await boxOf(view.pin(run, label))).x;
  assert.ok((await x(0, "A")) < (await x(0, "B")) && (await x(1, "B")) < (await x(1, "A")));
  const [tail, pin] = [
    await view.page.locator(".arrow.fail").getAttribute("transform"),
    await view.pin(1, "B").getAttribute("transform"),
  ];
  assert.ok(tail?.startsWith(`${pin} `), `the arrow starts at ${tail}, and not at ${pin}`);
  await view.click(view.pin(1, "B"));
  assert.equal(await view.presentLine(), load);
});
