// The ways in which what is on show is less than it seems. They stay in view, and cannot be dismissed.

import { onCaveats } from "./api.js";
import { fill, h, icon, prose } from "./dom.js";
import { capitalized, withoutTerminalAdvice } from "./words.js";

/** @import { App } from "./app.js" */

/** @type {(keyof Questions)[]} Their caveats hold only until the next move. */
const OF_THE_MOMENT = ["move", "values", "whole", "blockers"];

/** @param {string} text */
export const caveat = (text) =>
  h("div", { class: "caveat", role: "note" }, icon("warning"), prose("", capitalized(withoutTerminalAdvice(text))));

/** @param {App} app */
export function caveatBar(app) {
  const element = h("div", { class: "caveats", "aria-label": "Caveats" });
  const known = app.runs.map(() => ({ lasting: new Set(), passing: new Set() }));
  onCaveats((index, question, caveats) => {
    const { lasting, passing } = known[index];
    if (question === "move") passing.clear();
    else if (caveats.length === 0) return;
    for (const { text } of caveats) (OF_THE_MOMENT.includes(question) ? passing : lasting).add(text);
    const rows = app.runs.flatMap((run) => {
      const texts = new Set([...known[run.index].lasting, ...known[run.index].passing]);
      return [...texts].map((text) => caveat(app.runs.length > 1 ? `in ${run.name}, ${text}` : text));
    });
    fill(element, ...rows);
  });
  return element;
}
