// The ways to move, and the keys for those and for all else.

import { fill, h } from "./dom.js";

/** @import { App } from "./app.js" */
/** @import { Icon } from "./dom.js" */

/**
 * A way to move. With Shift, its key goes backward.
 * @typedef {{key: string, icon: Icon, word: string, labels: Both<string>, go: (app: App, back: boolean) => unknown}} Motion
 */

/** @type {Motion[]} From the shortest to the longest. */
export const MOTIONS = [
  {
    key: "s",
    icon: "step",
    word: "Step",
    labels: ["Step", "Step back"],
    go: (app, back) => app.move({ kind: "step", back }),
  },
  {
    key: "n",
    icon: "next",
    word: "Next",
    labels: ["Next line", "Previous line"],
    go: (app, back) => app.move({ kind: "next", back }),
  },
  {
    key: "f",
    icon: "finish",
    word: "Out",
    labels: ["Finish the call", "Back to the call"],
    go: (app, back) => app.move({ kind: "finish", back }),
  },
  {
    key: "c",
    icon: "hit",
    word: "Hit",
    labels: ["Next row of the console", "Previous row of the console"],
    go: (app, back) => app.hop(back),
  },
  {
    key: "e",
    icon: "edge",
    word: "",
    labels: ["Last line of the run", "First line of the run"],
    go: (app, back) => app.move({ kind: back ? "start" : "end" }),
  },
];

/** @param {App} app */
export const toFailure = (app) =>
  app.move(
    { kind: "failure" },
    [app.run, ...app.runs].find((run) => run.hasFailed),
  );

/** @param {App} app */
export function explainLine(app) {
  const { at } = app.run;
  if (at) app.askWhy({ kind: "line", at });
}

/**
 * Binds the keys, and returns the dialog that lists them.
 * @param {App} app
 */
export function keys(app) {
  /** @type {HTMLDialogElement} */
  const dialog = h("dialog", { class: "keys", "aria-label": "Keys", click: () => dialog.close() });
  /** @type {[key: string, label: string, action: () => unknown][]} */
  const bindings = [
    ["p", "Go to the failure", () => toFailure(app)],
    ["w", "Why did this line run?", () => explainLine(app)],
    ["+", "Zoom in", () => app.zoom(2)],
    ["-", "Zoom out", () => app.zoom(1 / 2)],
    ["0", "Show the whole run", () => app.zoom(0)],
    ["?", "List the keys", () => dialog.showModal()],
  ];
  if (app.runs.length > 1)
    bindings.splice(1, 0, ["x", "Look at the other run", () => app.select(app.runs[1 - app.run.index])]);
  addEventListener("keydown", (event) => {
    const isTyping = event.target instanceof Element && event.target.matches("input:not([type])");
    if (isTyping || document.querySelector("dialog[open]") || event.ctrlKey || event.metaKey || event.altKey) return;
    const key = event.key.toLowerCase().replace("=", "+");
    const [motion, binding] = [MOTIONS.find((it) => it.key === key), bindings.find(([other]) => other === key)];
    // A list that has the focus would take a letter for the start of an entry.
    if (motion || binding) event.preventDefault();
    motion?.go(app, event.shiftKey);
    binding?.[2]();
  });
  const row = (/** @type {string} */ key, /** @type {string[]} */ labels) =>
    h("tr", {}, h("td", {}, h("kbd", {}, key.toUpperCase())), ...labels.map((label) => h("td", {}, label)));
  const head = h("tr", {}, h("th", {}, "Key"), h("th", {}, "Alone"), h("th", {}, "With Shift"));
  const rows = [...MOTIONS.map((it) => row(it.key, it.labels)), ...bindings.map(([key, label]) => row(key, [label]))];
  return fill(
    dialog,
    h("table", {}, head, ...rows),
    h("p", { class: "dim" }, "The browser's Back button undoes a jump."),
  );
}
