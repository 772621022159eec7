// The line between two panels, which can be dragged.

import { h } from "./dom.js";

/**
 * @param {HTMLElement} panel The one whose `--size` is set.
 * @param {"top" | "left" | "right"} edge Where the line is on that panel.
 */
export function splitter(panel, edge) {
  const line = h("div", { class: `splitter ${edge}` });
  line.addEventListener("pointerdown", (event) => {
    event.preventDefault();
    line.setPointerCapture(event.pointerId);
  });
  line.addEventListener("pointermove", (event) => {
    if (!line.hasPointerCapture(event.pointerId)) return;
    const { left, right, bottom } = panel.getBoundingClientRect();
    const sizes = { top: bottom - event.clientY, left: right - event.clientX, right: event.clientX - left };
    panel.style.setProperty("--size", `${sizes[edge]}px`);
  });
  return line;
}
