// A passing and a failing run of the flaky test, one above the other.

import assert from "node:assert/strict";
import { boxOf, play } from "../browser.js";

await play(async (view, lines) => {
  const { page } = view;
  const [upper, lower] = await page.locator(".chart").all();
  assert.ok((await boxOf(upper)).y < (await boxOf(lower)).y);
  assert.deepEqual([await upper.locator(".pass").count(), await lower.locator(".fail").count()], [1, 1]);
  await page.locator(".parting").nth(1).waitFor();

  // The racing pair is drawn in both runs, the other way round in each.
  assert.match(await page.locator(".finding").first().innerText(), /^Order/);
  const pin = (/** @type {number} */ run, /** @type {string} */ label) =>
    page.locator(`.pin[data-run="${run}"]`).filter({ has: page.locator("text", { hasText: label }) });
  const x = async (/** @type {number} */ run, /** @type {string} */ label) => (await boxOf(pin(run, label))).x;
  assert.ok((await x(0, "A")) < (await x(0, "B")) && (await x(1, "A")) > (await x(1, "B")));
  const visit = async (/** @type {number} */ run, /** @type {string} */ label) => {
    await view.click(pin(run, label));
    const line = await view.presentLine();
    assert.ok(line >= lines.read && line <= lines.push + 1, `${label} is at line ${line}`);
    return view.valueOf("buyer");
  };
  assert.notEqual(await visit(1, "A"), await visit(0, "B"));
  await upper.and(page.locator(".active")).waitFor();

  await view.print(lines.write, "{seat}");
  const columns = await page.locator(".console .column").all();
  await columns[1].locator(".row.unequal").waitFor();
  const hits = await Promise.all(columns.map((column) => column.locator(".row .text").allInnerTexts()));
  assert.deepEqual(hits, [
    ["2", "1"],
    ["2", "2"],
  ]);
  await view.click(columns[1].locator(".row").last());
  await lower.and(page.locator(".active")).waitFor();
  assert.equal(await view.valueOf("seat"), "2");

  await view.click(view.button("Find the cause"));
  assert.match(await page.locator(".finding").first().innerText(), /^Chain[^]*(free|seat)/);
  await pin(1, "1").waitFor();
  await view.click(page.locator(".steps .visit").last());
  assert.equal(await view.presentLine(), lines.assert);
});
