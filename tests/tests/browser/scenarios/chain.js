// A search that has no time, and then a chain with more links than are shown.

import assert from "node:assert/strict";
import { isInSight, play } from "../browser.js";

await play(async (view, lines) => {
  const { page } = view;
  const [panel, chain] = [page.locator(".comparison"), view.findings.first()];
  await view.enter("explain=0");
  await panel.getByText("the search did not finish").waitFor();
  assert.equal(await panel.getByRole("note").innerText(), "The time ran out");

  await view.click(view.button("Search again"));
  const shown = async () => {
    await chain.locator(".transition .text", { hasText: "let" }).first().waitFor();
    return chain.locator(".steps").innerText();
  };
  const before = await shown();
  const left = await chain.locator(".gap button").allInnerTexts();
  const kept = (await chain.locator(".contrast").allInnerTexts()).filter(Boolean);
  assert.ok(left.length > 0);
  assert.equal([...kept, ...left].sort().join(""), "abcdefghijklx");
  assert.equal((await chain.locator(".contrast, .gap button").allInnerTexts()).join(""), "xabcdefghijkl");
  assert.equal(
    await panel.getByRole("note").innerText(),
    `The chain leaves out ${left.length} minor links: ${left.join(", ")}`,
  );
  assert.ok(await isInSight(panel.getByRole("note")));
  assert.match(await chain.locator(".transition").first().innerText(), /^from x to a[^]*let a = x \+ 1/);

  await view.reload();
  assert.equal(await shown(), before);

  // All the links are within one tick.
  for (const pin of await page.locator(".pin").all()) assert.ok(await isInSight(pin));
  await view.click(view.pin(1, "1"));
  assert.equal(await view.presentLine(), lines.first);
  await view.click(view.pin(1, "2"));
  assert.equal(await view.presentLine(), lines.first + 1);
});
