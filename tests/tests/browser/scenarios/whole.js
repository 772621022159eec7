// A string of 5,000 characters, in the variables, a watch and the console.

import assert from "node:assert/strict";
import { play } from "../browser.js";

await play(async (view, lines) => {
  const { page } = view;
  const text = `${"0123456 ".repeat(624)}the end.`;
  const whole = page.locator(".whole");
  const assertShows = async (/** @type {string} */ expected) => {
    assert.equal(await whole.innerText(), expected);
    assert.ok(await whole.evaluate((it) => it.scrollWidth <= it.clientWidth && it.scrollHeight > 100));
  };

  await view.print(lines.print, "{text}");
  for (const tab of ["Output", "Prints"]) {
    await view.click(page.getByRole("tab", { name: tab }));
    await view.button("Read the whole row").click();
    await assertShows(text);
    await view.button("Close$").click();
    await whole.waitFor({ state: "detached" });
  }

  await view.click(view.rows.first().locator(".number"));
  await view.click(view.variable("letter").locator(".name"));
  await view.watch("&text[8..]");
  for (const [name, expected] of [
    ["text", text],
    ["body", text],
    ["&text[8..]", text.slice(8)],
  ]) {
    await view.click(view.variable(name).locator(".name"));
    await assertShows(JSON.stringify(expected));
    await view.click(view.variable(name).locator(".name"));
  }
});
