// Every way to move: keys, buttons, the stack, the output, the timeline and the address.

import assert from "node:assert/strict";
import { play } from "../browser.js";

await play(async (view, lines) => {
  const { page } = view;
  const press = async (/** @type {string} */ key) => {
    await page.keyboard.press(key);
    await view.settle();
    return view.presentLine();
  };

  await view.click(view.button("First line"));
  assert.ok((await view.presentLine()) <= lines.first);
  await view.click(view.button("Step back"));
  assert.match(await page.getByRole("status").innerText(), /no earlier line/);

  await view.click(view.rows.filter({ hasText: /sold \[/ }));
  assert.equal(await view.presentLine(), lines.report);

  await view.print(lines.write, "{buyer} takes {seat}");
  assert.equal(await press("Shift+C"), lines.write);
  const hit = await view.moment();
  assert.equal(await page.locator(".row.present .number").innerText(), "2");
  assert.equal(await press("n"), lines.push);
  assert.equal(await press("Shift+N"), lines.write);
  assert.equal(await view.moment(), hit);
  assert.equal(await press("Shift+F"), lines.call);
  assert.ok((await press("s")) <= lines.read);

  await view.click(view.rows.first());
  await view.click(page.locator(".frame:not(.library)").nth(1));
  assert.equal(await view.presentLine(), lines.call);
  await view.click(page.locator(".frame").first());
  await page.getByLabel("Watch an expression").fill("buyer.len() + 1");
  await press("Enter");
  const seen = async () => [await view.moment(), await view.presentLine(), await view.valueOf("buyer.len() + 1")];
  const before = await seen();
  assert.deepEqual(before.slice(1), [lines.write, "4"]);
  await page.reload();
  await view.settle();
  assert.deepEqual(await seen(), before);
  assert.deepEqual((await view.rows.locator(".text").allInnerTexts()).sort(), ["ada takes 2", "bob takes 2"]);

  await view.click(view.button("Go to the failure"));
  await page.evaluate(() => history.back());
  await view.line(lines.write).and(page.locator(".present")).waitFor();
  await view.settle();
  assert.deepEqual(await seen(), before);

  // The main thread lives all along. Zoomed in on the present, a click at the same place leads nearer.
  const ticks = async () => Number((await view.moment()).split(".")[1]);
  const present = await ticks();
  await view.clickLane(0, 0.99);
  const far = await ticks();
  assert.equal(await page.locator(".stack .chip").first().innerText(), "1");
  await view.click(view.rows.first());
  for (let zoom = 0; zoom < 3; zoom++) await view.button("Zoom in").click();
  await view.clickLane(0, 0.99);
  assert.ok(present < (await ticks()) && (await ticks()) < far);

  await view.click(view.rows.first());
  await view.line(lines.read).click();
  await page.getByLabel("Format", { exact: true }).fill("{byer}");
  await view.button(/^Print$/).click();
  await page.getByRole("alert").getByText("buyer").waitFor();
  await view.click(view.button("Remove tickets.rs"));
  assert.equal(await view.rows.count(), 0);
});
