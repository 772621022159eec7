// The stack of the selected thread, and who keeps that thread waiting.

import { fill, h, icon, span } from "./dom.js";
import { count, functionName, threadColor, whereabouts } from "./words.js";

/** @import { App } from "./app.js" */

/** @param {number} thread */
export const threadChip = (thread) =>
  h("span", { class: "chip", title: `Thread ${thread}`, "--color": `var(${threadColor(thread)})` }, String(thread));

/** @param {number} task */
export const taskChip = (task) => h("span", { class: "chip task", title: `Task ${task}` }, String(task));

/**
 * A run's name, which keeps the words that tell it from the other's however little room there is.
 * @param {import("./run.js").Run} run
 */
export function runName({ name, nameParts: [before, own, after] }) {
  return h(
    "span",
    { class: "run-name", title: name },
    span("name", before),
    span("name own", own),
    span("name", after),
  );
}

/** @param {import("./run.js").Run} run */
export const runLabel = (run) => [span(`light ${run.outcome}`), runName(run)];

/** @param {App} app */
export function stackPanel(app) {
  const [who, body] = [span("who"), h("div", { class: "body" })];
  /** @type {Set<number>} The runs of library frames that are unfolded, by their first. */
  const unfolded = new Set();
  let last = "";

  const draw = () => {
    const { current, lanes, blockers, task } = app.run;
    if (!current) return;
    const { moment, thread, frames, depth } = current;
    if (last !== `${moment} ${thread}`) unfolded.clear();
    last = `${moment} ${thread}`;

    const frameRow = (/** @type {number} */ frame) => {
      const place = frames[frame];
      const attributes = {
        class: place.user ? "frame" : "frame library",
        title: place.function,
        "aria-current": frame === current.frame && "true",
      };
      const click = () => app.goto({ moment, thread, frame });
      return h("button", { ...attributes, click }, span("name", functionName(place)), span("dim", whereabouts(place)));
    };
    const rows = [];
    for (let first = 0, end = 1; first < frames.length; first = end++) {
      while (!frames[first].user && frames[end]?.user === false) end++;
      const all = Array.from({ length: end - first }, (_, index) => first + index);
      if (all.length === 1 || unfolded.has(first) || all.includes(current.frame)) rows.push(...all.map(frameRow));
      else rows.push(fold(all.length, frames[end < frames.length ? end - 1 : first], first));
    }
    const more =
      depth > frames.length && h("div", { class: "frame dim" }, `and ${count(depth - frames.length, "frame")} more`);
    const name = lanes.get(thread)?.name;
    fill(
      who,
      threadChip(thread),
      h("span", { class: "name", title: name }, name),
      task && taskChip(task.task),
      task && span("name", task.name),
    );
    fill(body, ...blockers.map((blocker) => blockerRow(app, blocker, moment)), ...rows, more);
  };
  const fold = (/** @type {number} */ size, /** @type {Place} */ nearest, /** @type {number} */ first) => {
    const click = () => {
      unfolded.add(first);
      draw();
    };
    return h(
      "button",
      { class: "frame library", click },
      span("name", functionName(nearest)),
      span("fold", count(size, "library frame"), icon("chevron")),
    );
  };
  app.on(["current", "blockers", "lanes"], draw);
  return h(
    "section",
    { class: "panel stack", "aria-label": "Stack" },
    h("div", { class: "head" }, h("h2", {}, "Stack"), who),
    body,
  );
}

/**
 * @param {App} app
 * @param {Blocker} blocker
 * @param {string} moment
 */
function blockerRow(app, blocker, moment) {
  const thread = (/** @type {number} */ thread) =>
    h(
      "button",
      { "aria-label": `Look at thread ${thread}`, click: () => app.goto({ moment, thread }) },
      threadChip(thread),
    );
  const holder = (/** @type {PlacedSpot} */ spot) => [
    " that ",
    thread(spot.thread),
    " took at ",
    h("button", { class: "link", click: () => app.goto(spot) }, whereabouts(spot.place) || spot.moment),
  ];
  const reason =
    "joins" in blocker
      ? [thread(blocker.joins), " to end"]
      : [`the ${blocker.lock}`, ...blocker.holders.flatMap(holder)];
  return h("div", { class: "blocker" }, thread(blocker.thread), " waits for ", ...reason);
}
