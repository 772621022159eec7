// Names of threads, print points on lines without code, keys, and help.

import assert from "node:assert/strict";
import { play } from "../browser.js";

await play(async (view, lines) => {
  const { page } = view;
  const names = await page.locator(".chart .label .name").allInnerTexts();
  assert.deepEqual(names, ["main", "a_worker_that_is_calm", "a_worker_that_is_rash"]);

  await view.print(lines.comment, "first {index}");
  assert.equal(
    await page.getByRole("status").innerText(),
    `Line ${lines.comment} has no code, so line ${lines.list} is used`,
  );
  await view.line(lines.comment).locator(".number").first().click();
  await page.getByLabel("Format", { exact: true }).fill("second");
  await view.button(/^Print$/).click();
  await page.getByRole("alert").getByText("prints already").waitFor();
  await page.getByLabel("Format", { exact: true }).press("Escape");
  assert.deepEqual(await view.rows.locator(".text").allInnerTexts(), ["first 3"]);

  await view.click(view.rows.first());
  await page.getByLabel("Source file").focus();
  await view.press("n");
  assert.equal(await view.presentLine(), lines.panic);
  await page.getByLabel("To scale").focus();
  await view.press("Shift+N");
  assert.equal(await view.presentLine(), lines.list);
  await view.button("Keys").click();
  await view.press("n");
  assert.equal(await view.presentLine(), lines.list);
  await view.press("Escape");

  // The prompt would go on to name its commands `threads` and `reverse-step`.
  await view.enter(`at=${await view.moment()}_99`);
  await page.getByRole("status").getByText("no thread 99").waitFor();
  assert.equal(await page.getByRole("status").innerText(), "there is no thread 99 at this moment");
  await view.click(view.button("First line"));
  await view.click(view.button("Step back"));
  assert.match(await page.locator(".variables .body").innerText(), /^none of your code is running[^\n]*$/);
});
