// The console: the hits of print points, the program's output, and the history of a value.

import { fill, h, icon, prose, span, tool } from "./dom.js";
import { Rows } from "./rows.js";
import { brief, count, printColor, whereabouts } from "./words.js";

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
  app.on(["tab", "points"], () => fill(subjects, ...subjectsOf(app)));
  return h(
    "section",
    { class: "panel console", "aria-label": "Console" },
    h("div", { class: "head" }, h("div", { role: "tablist" }, ...tabs), subjects),
    h("div", { class: "columns" }, ...app.runs.map((run) => column(app, run))),
  );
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
      subject(whereabouts(point), printColor(series), () => app.replacePoint(point, null)),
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
  const caption = app.runs.length > 1 && h("div", { class: "caption" }, span(`light ${run.outcome}`), name);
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
    fill(notes, remark && prose("empty", remark), ...(status?.notes ?? []).map((note) => prose("note", note)));
    working.hidden = status?.isDone ?? true;
    element.setAttribute("aria-busy", String(!working.hidden));
    bar.value = status?.progress ?? 0;
    sofar.textContent = `${count(status?.count ?? 0, words.noun)} so far`;
  });
  return element;
}
