// Two passing runs, with more hits than are paired unasked.

import assert from "node:assert/strict";
import { play } from "../browser.js";

await play(async (view, lines) => {
  const { page } = view;
  assert.match(await page.locator(".comparison").innerText(), /both runs passed, so there is no failure to explain$/);
  assert.equal(await view.button("Find the cause").count(), 0);

  await view.print(lines.hit, "{round}");
  assert.match(await page.locator(".tinting").innerText(), /not tinted: there are over 50,000/);
  await view.click(view.button("Tint them anyway"));
  const rows = page.locator(".rows").last();
  await rows.evaluate((it) => (it.scrollTop = it.scrollHeight));
  assert.equal(await rows.locator(".row.unequal .text").innerText(), "50001");
});
