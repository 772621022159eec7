// The line between two panels, which can be dragged.

import { h } from "./dom.js";

/**
 * @param {HTMLElement} panel The one after the line. Its `--size` is set.
 * @param {"width" | "height"} dimension
 */
export function splitter(panel, dimension) {
  const line = h("div", { class: `splitter ${dimension}` });
  line.addEventListener("pointerdown", (event) => {
    event.preventDefault();
    line.setPointerCapture(event.pointerId);
  });
  line.addEventListener("pointermove", (event) => {
    if (!line.hasPointerCapture(event.pointerId)) return;
    const { right, bottom } = panel.getBoundingClientRect();
    panel.style.setProperty("--size", `${dimension === "width" ? right - event.clientX : bottom - event.clientY}px`);
  });
  return line;
}
