// From the failed assertion to the lost update, without a key being pressed.

import assert from "node:assert/strict";
import { play } from "../browser.js";

await play(
  async (view, lines) => {
    const { page } = view;
    assert.equal(await view.presentLine(), lines.assert);
    assert.match(await view.news.innerText(), /two seats were sold\s+left: 1\s+right: 0/);

    await view.click(view.variable("hall"));
    await view.ask("free", /^Where did/);
    assert.equal(await view.presentLine(), lines.write);
    assert.equal(await view.news.innerText(), "hall.free is about to be written with 1 again");
    assert.equal(await view.valueOf("seat"), "2");
    const second = JSON.parse(await view.valueOf("buyer"));
    await page.locator(".label[aria-current]", { hasText: second }).waitFor();
    await view.line(lines.write).locator(".count", { hasText: "2" }).waitFor();

    await view.ask("free", /^Every value/);
    assert.deepEqual(await view.rows.locator(".text").allInnerTexts(), ["2", "1"]);

    await view.print(lines.push);
    const hits = await view.rows.locator(".text").allInnerTexts();
    assert.equal(hits.filter((hit) => hit.includes("seat=2")).length, 2, `${hits}`);

    // The other clerk saw the same free seat.
    await view.click(view.rows.filter({ hasNotText: `buyer="${second}"` }));
    assert.equal(await view.presentLine(), lines.push);
    assert.notEqual(JSON.parse(await view.valueOf("buyer")), second);
    await view.ask("seat", /^Where did/);
    assert.equal(await view.presentLine(), lines.read);
  },
  { isDirect: true },
);
