// The notes of a panic and of an origin are of one thread, and come back with a reload.

import assert from "node:assert/strict";
import { play } from "../browser.js";

await play(async (view, lines) => {
  const assertStays = async (/** @type {RegExp} */ words, /** @type {number} */ line) => {
    await view.reload();
    assert.match(await view.news.innerText(), words);
    await view.click(view.lane("calm"));
    assert.notEqual(await view.presentLine(), line);
    assert.equal(await view.news.count(), 0);
    await view.click(view.lane("rash"));
    assert.equal(await view.presentLine(), line);
    assert.match(await view.news.innerText(), words);
  };

  await assertStays(/^panicked\s+index out of bounds/, lines.panic);
  await view.ask("index", /^Where did/);
  await assertStays(/^index is about to change from 1 to 3$/, lines.change);
});
