// The buttons that move through time, and their keys.

import { ask, pause } from "./api.js";
import { fill, h, icon, span, tool } from "./dom.js";

/** @import { App } from "./app.js" */
/** @import { Icon } from "./dom.js" */

/**
 * A way to move. With Shift, its key goes backward.
 * @typedef {{key: string, icon: Icon, word: string, labels: Both<string>, go: (app: App, back: boolean) => unknown}} Motion
 */

/** @type {Motion[]} From the shortest to the longest. */
const MOTIONS = [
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

/** A move that is over sooner shows no progress. */
const DELAY = 400;

/** @param {App} app */
export function toolbar(app) {
  const buttons = (/** @type {boolean} */ back) => {
    const button = (/** @type {Motion} */ motion) => {
      const label = `${motion.labels[Number(back)]} (${back ? "Shift+" : ""}${motion.key.toUpperCase()})`;
      return tool(
        label,
        () => motion.go(app, back),
        icon(motion.icon, back),
        !back && motion.word && span("word", motion.word),
      );
    };
    return h("div", { class: "group" }, ...(back ? MOTIONS.toReversed() : MOTIONS).map(button));
  };
  const failure = tool("Go to the failure (P)", () => toFailure(app), icon("bolt"), "Failure");
  failure.classList.add("danger");
  const help = keys(app);
  return h(
    "header",
    {},
    h("h1", {}, h("img", { src: "icon.svg", alt: "" }), "reprise"),
    h("div", { class: "runs" }, ...app.runs.map((run) => badge(app, run))),
    h("nav", { "aria-label": "Move" }, buttons(true), buttons(false), app.runs.some((run) => run.hasFailed) && failure),
    h(
      "div",
      { class: "end" },
      progress(app),
      momentField(app),
      tool("Keys (?)", () => help.showModal(), icon("keys")),
    ),
    help,
  );
}

/** @param {App} app */
const toFailure = (app) =>
  app.move(
    { kind: "failure" },
    [app.run, ...app.runs].find((run) => run.hasFailed),
  );

/**
 * @param {App} app
 * @param {import("./run.js").Run} run
 */
function badge(app, run) {
  const { ending, processes } = run.overview;
  const content = [span(`light ${run.outcome}`), span("name", run.name), span("dim", ending)];
  const title = processes[0].command.join(" ");
  if (app.runs.length === 1) return h("div", { class: "run", title }, ...content);
  const button = h("button", { class: "run", title, click: () => app.select(run) }, ...content);
  app.on(["current"], () => button.setAttribute("aria-pressed", String(app.run === run)));
  return button;
}

/** @param {App} app */
function momentField(app) {
  /** @type {HTMLInputElement} */
  const field = h("input", {
    "aria-label": "Moment",
    title: "This moment. Paste another to go there.",
    spellcheck: "false",
    focus: () => field.select(),
  });
  app.on(["current"], () => (field.value = app.run.current?.moment ?? ""));
  const submit = (/** @type {Event} */ event) => {
    event.preventDefault();
    app.goto({ moment: field.value.trim() });
    field.blur();
  };
  return h("form", { class: "moment", submit }, field);
}

/** @param {App} app */
function progress(app) {
  const bar = h("progress", { max: 1, value: 0 });
  const stop = tool("Stop the move", () => app.runs.forEach((run) => ask(run.index, "interrupt", {})), "Stop");
  const element = h("div", { class: "progress", hidden: true }, bar, stop);
  let began = 0;
  app.on(["busy"], async () => {
    document.body.setAttribute("aria-busy", String(app.moves > 0));
    element.hidden = true;
    const own = ++began;
    for (await pause(DELAY); own === began && app.moves > 0; await pause(DELAY / 2)) {
      element.hidden = false;
      bar.value = await ask(app.run.index, "progress", {});
    }
  });
  return element;
}

/**
 * Binds the keys, and returns the dialog that lists them.
 * @param {App} app
 */
function keys(app) {
  /** @type {HTMLDialogElement} */
  const dialog = h("dialog", { "aria-label": "Keys", click: () => dialog.close() });
  /** @type {[key: string, label: string, action: () => unknown][]} */
  const bindings = [
    ["p", "Go to the failure", () => toFailure(app)],
    ["+", "Zoom in", () => app.zoom(2)],
    ["-", "Zoom out", () => app.zoom(1 / 2)],
    ["0", "Show the whole run", () => app.zoom(0)],
    ["?", "List the keys", () => dialog.showModal()],
  ];
  if (app.runs.length > 1)
    bindings.splice(1, 0, ["x", "Look at the other run", () => app.select(app.runs[1 - app.run.index])]);
  addEventListener("keydown", (event) => {
    const isTyping = event.target instanceof Element && event.target.matches("input, select");
    if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
    const key = event.key.toLowerCase().replace("=", "+");
    MOTIONS.find((motion) => motion.key === key)?.go(app, event.shiftKey);
    bindings.find(([other]) => other === key)?.[2]();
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
