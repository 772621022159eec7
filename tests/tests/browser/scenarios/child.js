// A child process, from its name and from the stretch before its `exec`.

import assert from "node:assert/strict";
import { play } from "../browser.js";

await play(async (view, lines) => {
  const { page } = view;
  const process = async () => (await view.moment()).split(".")[0];
  const parent = await process();
  const assertAtItsStart = async () => {
    assert.notEqual(await process(), parent);
    if ((await view.presentLine()) < lines.first) await view.press("n");
    assert.equal(await view.presentLine(), lines.first);
    await view.press("n");
    assert.deepEqual([await view.presentLine(), await view.valueOf("is_child")], [lines.second, "true"]);
  };

  await view.click(page.locator(".chart .label").last());
  await assertAtItsStart();

  // Until its `exec`, it is a thread of its parent's.
  const birth = await page.evaluate(async () => {
    const ask = async (/** @type {object} */ question) =>
      (await (await fetch("api", { method: "POST", body: JSON.stringify(question) })).json()).value;
    const [{ lanes, turns }] = await ask({ ask: "runs" });
    const { thread } = lanes.at(-1);
    return ask({
      ask: "move",
      at: null,
      to: { kind: "time", time: turns.start[turns.thread.indexOf(thread)], thread },
    });
  });
  await view.enter(`at=${birth.moment}_${birth.thread}`);
  await page.getByText("There is no source").or(page.getByText("is not in the trace")).waitFor();
  await view.settle();
  assert.equal(await process(), parent);
  await view.press("s");
  await assertAtItsStart();
});
