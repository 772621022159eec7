// Two builds, of which the second has two more lines at the top.

import assert from "node:assert/strict";
import { play } from "../browser.js";

await play(async (view, lines) => {
  const { page } = view;
  const columns = await page.locator(".console .column").all();
  const texts = () => Promise.all(columns.map((it) => it.locator(".row .text").allInnerTexts()));
  const k = (/** @type {number} */ x) => String((((((x + 1) * 2 + 3) * 5 + 7) * 2 + 1) * 3 + 2) * 2 + 9);
  assert.match(await page.locator(".comparison").innerText(), /different binaries/);

  await view.print(lines.new, "{k}");
  await view.reload();
  assert.deepEqual(await texts(), [[k(1)], [k(2)]]);
  assert.match(
    await columns[0].locator(".note").innerText(),
    new RegExp(`^relay.rs:${lines.new} of .* is relay.rs:${lines.old} here$`),
  );
  assert.match(await page.locator(".tinting").innerText(), /not tinted/);

  await view.print(lines.added, "here");
  assert.deepEqual(await texts(), [[k(1)], ["here", k(2)]]);
  await columns[0].getByText("is not in this build").waitFor();

  await view.click(columns[0].locator(".row"));
  assert.equal(await view.presentLine(), lines.old);
  await view.line(lines.old).locator(".tag").waitFor();
  await view.line(lines.old).locator(".count", { hasText: "1" }).nth(1).waitFor();
});
