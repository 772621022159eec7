// A failed test opens on `why`, whose steps open one by one. Any value offers it too.

import assert from "node:assert/strict";
import { play } from "../browser.js";

await play(async (view, lines) => {
  const { page, steps } = view;
  const step = (/** @type {string} */ text) => steps.filter({ hasText: text }).first();
  const sentence = page.locator(".why .sentence");
  assert.equal(await view.presentLine(), lines.assert);
  assert.match(await sentence.innerText(), /^a_letter_of_20_grams_is_heavy panicked[^]*left: 5\s+right: 15/);
  assert.match(await step("if is_heavy").innerText(), /false\s+skips line/);

  await view.click(step("if is_heavy").getByRole("button", { name: /depends on/ }));
  const source = page.locator(".sources .visit", { hasText: "grams > 20" });
  assert.match(await source.innerText(), /is_heavy = \s*false\s+grams was \s*20/);
  await view.click(source);
  assert.deepEqual([await view.presentLine(), await view.valueOf("grams")], [lines.defect, "20"]);

  await view.click(step("if is_heavy").locator(".visit"));
  assert.equal(await view.presentLine(), lines.branch);
  await view.ask("is_heavy", /^Why does/);
  assert.equal(await sentence.innerText(), "`is_heavy` is false");
  await view.reload();
  assert.equal(await sentence.innerText(), "`is_heavy` is false");
  await step("grams > 20").waitFor();
  await view.press("w");
  assert.match(await sentence.innerText(), new RegExp(`runs .*postage.rs:${lines.branch}$`));

  await view.click(view.button("Why did it fail"));
  await page.getByLabel("Failed test").selectOption("a_stamp_is_cheap");
  await view.settle();
  assert.equal(await view.presentLine(), lines.cheap);
  await view.click(step("let mut price").locator(".visit"));
  assert.equal(await view.presentLine(), lines.price);
});
