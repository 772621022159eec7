// All text has a contrast of 4.5 to 1, as WCAG asks, and a narrow page loses nothing.

import assert from "node:assert/strict";
import { isInSight, play } from "../browser.js";

/** Runs in the page, and lists the texts that are too faint on what lies behind them. */
function faintTexts() {
  const pixel = /** @type {CanvasRenderingContext2D} */ (
    document.createElement("canvas").getContext("2d", { willReadFrequently: true })
  );
  const luminance = (/** @type {string[]} */ layers) => {
    for (const color of layers) Object.assign(pixel, { fillStyle: color }).fillRect(0, 0, 1, 1);
    const channels = [...pixel.getImageData(0, 0, 1, 1).data].map((it) => it / 255);
    const [red, green, blue] = channels.map((it) => (it <= 0.04045 ? it / 12.92 : ((it + 0.055) / 1.055) ** 2.4));
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
  };
  /** @type {(element: Element | null) => string[]} */
  const backgrounds = (element) =>
    element ? [...backgrounds(element.parentElement), getComputedStyle(element).backgroundColor] : [];
  const hasText = (/** @type {Element} */ element) =>
    element instanceof HTMLElement &&
    element.checkVisibility() &&
    [...element.childNodes].some((it) => it instanceof Text && it.data.trim());
  return [...document.body.querySelectorAll("*")].filter(hasText).flatMap((element) => {
    const [back, fore] = [[], [getComputedStyle(element).color]].map((top) =>
      luminance([...backgrounds(element), ...top]),
    );
    const contrast = Math.max(back, fore) / Math.min(back, fore);
    return contrast < 4.5 ? `${element.className} "${element.textContent}": ${contrast.toFixed(2)}` : [];
  });
}

await play(async (view, { list, isDark }) => {
  const { page } = view;
  assert.equal(await page.evaluate(() => matchMedia("(prefers-color-scheme: dark)").matches), isDark);
  assert.deepEqual(await page.evaluate(faintTexts), []);
  await view.print(list, "{index}");
  await view.click(view.rows.first());
  await view.click(view.button("Close this answer"));
  await page.locator(".source .hint").waitFor();
  assert.deepEqual(await page.evaluate(faintTexts), []);

  await view.press("w");
  for (const width of [1000, 850, 500]) {
    await page.setViewportSize({ width, height: 800 });
    await page.evaluate(() => scrollTo(0, 0));
    for (const part of [
      page.getByLabel("Moment"),
      view.button("Go to the failure"),
      view.steps.first(),
      view.rows.first(),
    ]) {
      await part.waitFor();
      assert.ok(await isInSight(part), `${part} at ${width}`);
    }
    assert.ok(await page.evaluate(() => document.body.scrollWidth <= innerWidth), `too wide at ${width}`);
  }
});
