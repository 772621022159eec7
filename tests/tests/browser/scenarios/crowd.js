// Many hits and switches. It checks that the page's work does not grow with them, and reports times.

import assert from "node:assert/strict";
import { boxOf, play } from "../browser.js";

await play(async (view, { switches, hit }) => {
  const { page } = view;
  const hits = 10 * switches;
  /** @type {(what: string, action: () => Promise<unknown>) => Promise<void>} */
  const timed = async (what, action) => {
    const start = performance.now();
    await action();
    console.log(`${what}: ${Math.round(performance.now() - start)} ms`);
  };
  const meter = await page.evaluateHandle(() => {
    const meter = { shapes: 0, mostShapes: 0, longestFrame: 0 };
    const context = CanvasRenderingContext2D.prototype;
    for (const name of /** @type {const} */ (["fill", "fillRect"])) {
      const count = (/** @type {Function} */ target, /** @type {unknown} */ self, /** @type {unknown[]} */ args) => {
        meter.mostShapes = Math.max(meter.mostShapes, ++meter.shapes);
        return Reflect.apply(target, self, args);
      };
      Object.assign(context, { [name]: new Proxy(context[name], { apply: count }) });
    }
    const request = window.requestAnimationFrame;
    window.requestAnimationFrame = (draw) =>
      request((time) => {
        const start = performance.now();
        meter.shapes = 0;
        draw(time);
        meter.longestFrame = Math.max(meter.longestFrame, performance.now() - start);
      });
    return meter;
  });

  await view.click(view.variable("numbers"));
  await view.click(view.button("Last page"));
  assert.equal(await view.valueOf(`[${hits - 1}]`), String(hits - 1));

  await view.line(hit).locator(".count", { hasText: /\d/ }).waitFor();
  await timed("all hits listed", () => view.print(hit, "{10 * round + part}"));
  const last = view.rows.filter({ hasText: hits.toLocaleString("en") });
  const scrollTo = (/** @type {number} */ part) =>
    page.locator(".rows").evaluate((rows, part) => (rows.scrollTop = part * rows.scrollHeight), part);
  await scrollTo(0);
  await view.rows.locator(".number", { hasText: /^1$/ }).waitFor();
  await timed("scroll to the end", () => scrollTo(1).then(() => last.waitFor()));
  assert.equal(await last.locator(".text").innerText(), String(hits / 2 - 1));
  await timed("go to the last hit", () => view.click(last));
  assert.deepEqual([await view.valueOf("round"), await view.valueOf("part")], [String(switches / 2 - 1), "9"]);

  await timed("click in the middle of a lane", () => view.clickLane(1, 0.5));
  await timed("next hit", () => view.click(view.button("Next row")));
  assert.equal(await view.presentLine(), hit);
  await timed("step back", () => view.click(view.button("Step back")));

  const { x, y, width } = await boxOf(page.locator("canvas"));
  await page.mouse.move(x + width / 2, y + 60);
  await timed("40 turns of the wheel", async () => {
    for (let turn = 0; turn < 40; turn++) await page.mouse.wheel(0, turn < 20 ? -200 : 200);
  });
  const { mostShapes, longestFrame } = await meter.jsonValue();
  console.log(`longest painting of the timeline: ${Math.round(longestFrame)} ms, most shapes: ${mostShapes}`);
  assert.ok(mostShapes > 100 && mostShapes < 3 * width, `${mostShapes} shapes in one frame`);
  assert.ok((await page.locator("*").count()) < 5000);
});
