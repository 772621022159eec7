// A whole run beside one whose recorder was killed.

import assert from "node:assert/strict";
import { isInSight, play } from "../browser.js";

await play(async (view, lines) => {
  const { page, findings } = view;
  assert.deepEqual(await findings.locator("b").allInnerTexts(), ["Cut short", "Ending"]);
  const panel = await page.locator(".comparison").innerText();
  assert.doesNotMatch(panel, /never|different ways|passed/);
  assert.match(panel, /No cause can be looked for: a trace is cut short/);
  assert.match(await page.locator("header .run").last().innerText(), /cut short/);
  assert.equal(await page.locator(".parting").count(), 0);

  // The sources go into a trace last, so these are the other run's.
  await view.print(lines.print, "{sum}");
  const columns = await page.locator(".console .column").all();
  const hits = await Promise.all(columns.map((column) => column.locator(".row .text").allInnerTexts()));
  assert.deepEqual(hits.map(String), ["1,3,6,10", "1,3"]);

  // The caveat outlasts any move.
  await view.click(findings.locator(".visit"));
  await view.press("Shift+N");
  const caveat = page.getByLabel("Caveats").getByRole("note");
  assert.match(await caveat.innerText(), /killed.trace, the trace is cut short/);
  assert.ok(await isInSight(caveat));
});
