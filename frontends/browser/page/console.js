// The console: the hits of print points, the program's output, and the history of a value.

import { ask, coalesced, messageOf } from "./api.js";
import { caveat } from "./caveats.js";
import { button, fill, h, icon, prose, span, tool } from "./dom.js";
import { Rows } from "./rows.js";
import { runLabel } from "./stack.js";
import { brief, count, exact, printColor, whereabouts } from "./words.js";

/** @import { App } from "./app.js" */
/** @import { Run } from "./run.js" */

/** @type {Record<Query["kind"], {title: string, noun: string, absent: string, empty: string}>} */
const TABS = {
  prints: {
    title: "Prints",
    noun: "hit",
    absent: "Click a line of the source to print from it, for every time that it ran.",
    empty: "No hits: the line never ran, or the condition never held.",
  },
  output: { title: "Output", noun: "line", absent: "", empty: "The program wrote nothing." },
  history: {
    title: "History",
    noun: "value",
    absent: "The history is of a value in the other run.",
    empty: "Nothing wrote to it.",
  },
};

/** Pairing more hits than this would keep the analysis from the user's other questions, so it waits to be asked. */
const MOST_PAIRED = 50_000;

/** @param {App} app */
export function consolePanel(app) {
  const kinds = /** @type {Query["kind"][]} */ (Object.keys(TABS));
  const tabs = kinds.map((kind) => {
    const size = span("size");
    const tab = h("button", { role: "tab", click: () => app.showTab(kind) }, TABS[kind].title, size);
    app.on(["tab", "listing", "current"], () => {
      const sizes = app.runs.flatMap((run) => run.listings[kind]?.status.count ?? []);
      tab.hidden = kind === "history" && sizes.length === 0;
      tab.setAttribute("aria-selected", String(app.tab === kind));
      size.textContent = sizes.map(brief).join(" | ");
    });
    return tab;
  });
  const subjects = h("div", { class: "subjects" });
  app.on(["tab", "points", "current"], () => fill(subjects, ...subjectsOf(app)));
  return h(
    "section",
    { class: "panel console", "aria-label": "Console" },
    h("div", { class: "head" }, h("div", { role: "tablist" }, ...tabs), subjects),
    app.runs.length > 1 && tinting(app),
    h("div", { class: "columns" }, ...app.runs.map((run) => column(app, run))),
  );
}

/**
 * Has the hits that differ between two runs tinted. Returns the place where it says why they are not.
 * @param {App} app
 */
function tinting(app) {
  const element = h("div", { class: "tinting" });
  /** @type {unknown} The list that has been dealt with. */
  let seen;
  const say = (/** @type {string} */ why, /** @type {Node[]} */ ...more) =>
    fill(element, caveat(`hits that differ are not tinted: ${why}`), ...more);
  const pair = coalesced(
    async () => {
      const { points, runs } = app;
      try {
        const unequal = await ask(0, "unequal", { points });
        if (app.points === points) for (const run of runs) run.unequal = new Set(unequal[run.index]);
        fill(element);
      } catch (error) {
        if (app.points === points) say(messageOf(error).split("\n")[0]);
      }
      app.tell("listing");
    },
    () => element,
  );
  app.on(["points"], () => {
    app.runs.forEach((run) => run.unequal.clear());
    fill(element);
  });
  app.on(["tab"], () => (element.hidden = app.tab !== "prints"));
  app.on(["listing"], () => {
    const lists = app.runs.map((run) => run.listings.prints);
    if (lists[0] === seen || !lists.every((it) => it?.status.isDone)) return;
    seen = lists[0];
    if (lists.every((it) => (it?.status.count ?? 0) <= MOST_PAIRED)) pair();
    else
      say(
        `there are over ${exact(MOST_PAIRED)}`,
        button("Tint them anyway", () => say("pairing them…") && pair()),
      );
  });
  return element;
}

/**
 * What the list on show is of, each with a button that removes it.
 * @param {App} app
 */
function subjectsOf(app) {
  const subject = (/** @type {string} */ text, /** @type {string} */ color, /** @type {() => void} */ remove) =>
    h("span", { class: "site", "--color": `var(${color})` }, text, tool(`Remove ${text}`, remove, icon("close")));
  if (app.tab === "prints") {
    return app.points.map((point, series) =>
      subject(whereabouts(app.run.placements[series]?.point ?? point), printColor(series), () =>
        app.replacePoint(point, null),
      ),
    );
  }
  const queries = app.runs.map((run) => run.listings[app.tab]?.query);
  const names = new Set(queries.flatMap((query) => (query?.kind === "history" ? query.expression : [])));
  return [...names].map((name) => subject(name, "--history", () => app.unlist("history")));
}

/**
 * @param {App} app
 * @param {Run} run
 */
function column(app, run) {
  const { name } = run;
  const [bar, notes] = [h("progress", { max: 1, value: 0 }), h("div", { class: "notes" })];
  const sofar = span("dim");
  const working = h(
    "div",
    { class: "progress", hidden: true },
    bar,
    sofar,
    tool("Stop listing", () => run.listings[app.tab]?.stop(), "Stop"),
  );
  const caption = app.runs.length > 1 && h("div", { class: "caption" }, ...runLabel(run));
  const element = h(
    "div",
    { class: "column", "aria-label": name },
    caption,
    notes,
    new Rows(app, run).element,
    working,
  );
  app.on(["tab", "listing"], () => {
    const [status, words] = [run.listings[app.tab]?.status, TABS[app.tab]];
    const remark = !status ? words.absent : status.isDone && status.count + status.notes.length === 0 && words.empty;
    const moved = app.tab === "prints" ? run.placements.flatMap((it) => it.note ?? []) : [];
    const all = [...moved, ...(status?.notes ?? [])].map((note) => prose("note", note));
    fill(notes, ...all, remark && prose("empty", remark));
    working.hidden = status?.isDone ?? true;
    element.setAttribute("aria-busy", String(!working.hidden));
    bar.value = status?.progress ?? 0;
    sofar.textContent = `${count(status?.count ?? 0, words.noun)} so far`;
  });
  return element;
}
