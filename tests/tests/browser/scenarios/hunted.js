// The failing run of a hunt opens on the hunt's own sentence.

import assert from "node:assert/strict";
import { play } from "../browser.js";

await play(async (view, { cause }) => {
  const { page } = view;
  assert.equal(
    await page.locator(".cause .sentence").innerText(),
    cause.summary.replaceAll("`", "").replaceAll(cause.sites[0].file, "counter.rs"),
  );
  const sites = await page.locator(".site-row").all();
  assert.ok(sites.length >= 2 && sites.length === cause.sites.length);
  for (const [index, { line, moment, thread }] of cause.sites.entries()) {
    for (const way of [sites[index], view.pin(0, "ABCDEFGH"[index])]) {
      await view.press("p");
      await view.click(way);
      assert.deepEqual([await view.presentLine(), await view.moment()], [line, moment]);
      assert.equal(await page.locator(".stack .chip").first().innerText(), String(thread));
    }
  }
  await view.steps.first().waitFor();
});
