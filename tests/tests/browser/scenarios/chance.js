// Two runs along the same lines, which the clock has ended differently.

import assert from "node:assert/strict";
import { play } from "../browser.js";

await play(async (view, lines) => {
  const [ending, chance] = await view.findings.all();
  assert.match(await ending.innerText(), /ended differently[^]*exit status 0\s+exit status 1/);
  assert.match(await chance.innerText(), new RegExp(`coin.rs:${lines.clock} reads a clock`));
  await view.click(chance.getByRole("button"));
  await view.click(chance.locator(".visit"));
  assert.equal(await view.presentLine(), lines.clock);
});
