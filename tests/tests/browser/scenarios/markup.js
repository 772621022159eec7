// Markup in a trace's name, a file's name, a source, a thread's name, a value, a panic and output.

import assert from "node:assert/strict";
import { play } from "../browser.js";

const SCRIPT = "<script>document.title='ran'</script>";

await play(async (view, { name, print }) => {
  const { page } = view;
  const shows = (/** @type {string} */ selector, /** @type {string} */ text) =>
    page.locator(selector, { hasText: text }).first().waitFor({ state: "attached" });

  await shows("header .run", name);
  await shows("option", name);
  await shows(".frame", name);
  await shows(".label", "<img src=x>");
  await shows(".line", SCRIPT);
  await shows(".news", SCRIPT);
  await shows(".row", SCRIPT);
  await view.click(view.variable("map"));
  await shows(".value .name", SCRIPT);
  await shows(".value .summary", SCRIPT);

  await view.print(print, `${SCRIPT} {text}`);
  await page.reload();
  await shows(".tag", SCRIPT);
  await shows(".row", `${SCRIPT} ${SCRIPT}`);
  await view.enter(`at=${encodeURIComponent(SCRIPT)}`);
  await shows(".toast", SCRIPT);

  assert.notEqual(await page.title(), "ran");
  assert.equal(await page.locator("body script, body img:not(h1 img)").count(), 0);
});
