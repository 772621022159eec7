// A text that is too long for its row, whole and wrapped.

import { h, icon, span, tool } from "./dom.js";
import { count } from "./words.js";

/**
 * @param {string} title
 * @param {string} text
 */
export function showWhole(title, text) {
  const head = h(
    "div",
    { class: "head" },
    h("h2", {}, title),
    span("dim", count([...text].length, "character")),
    tool("Copy the text", () => navigator.clipboard.writeText(text), "Copy"),
    tool("Close", () => dialog.close(), icon("close")),
  );
  /** @type {HTMLDialogElement} */
  const dialog = h(
    "dialog",
    {
      class: "reader",
      "aria-label": title,
      close: () => dialog.remove(),
      click: (/** @type {Event} */ event) => event.target === dialog && dialog.close(),
    },
    h("div", { class: "panel" }, head, h("pre", { class: "body whole", tabindex: 0 }, text)),
  );
  document.body.append(dialog);
  dialog.showModal();
}
