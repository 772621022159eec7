// The server goes away under a console of 20,000 hits.

import assert from "node:assert/strict";
import { isInSight, play } from "../browser.js";

await play(async (view, lines) => {
  await view.print(lines.hit, "{round}");
  view.disconnect();
  const rows = view.page.locator(".rows");
  await rows.evaluate((it) => (it.scrollTop = it.scrollHeight / 2));
  const message = rows.getByText("the server does not answer");
  await message.waitFor();
  assert.ok(await isInSight(message));

  // What the page has already read is still there.
  await rows.evaluate((it) => (it.scrollTop = 0));
  await view.rows.locator(".text", { hasText: /^0$/ }).waitFor();
});
