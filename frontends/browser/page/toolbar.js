// The names of the runs, the buttons that move through time, and the present moment.

import { ask, pause } from "./api.js";
import { h, icon, span, tool } from "./dom.js";
import { MOTIONS, keys, toFailure } from "./keys.js";
import { runLabel } from "./stack.js";

/** @import { App } from "./app.js" */
/** @import { Motion } from "./keys.js" */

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
    h("h1", {}, h("img", { src: "icon.svg", alt: "" }), span("", "reprise")),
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

/**
 * @param {App} app
 * @param {import("./run.js").Run} run
 */
function badge(app, run) {
  const { ending, processes } = run.overview;
  const content = [...runLabel(run), span(run.outcome === "cut" ? "ending cut" : "ending dim", ending)];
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
