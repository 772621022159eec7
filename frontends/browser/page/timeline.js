// The timeline: a chart for each run, and the controls that they share.

import { Chart } from "./chart.js";
import { h, icon, perFrame, span, tool } from "./dom.js";
import { Pins } from "./pins.js";

/** @import { App } from "./app.js" */

const LEGEND = ["running", "ready", "waiting", "print", "output", "signal", "panic"];

/** @param {App} app */
export function timeline(app) {
  const redraw = perFrame(() => {
    charts.forEach((chart) => chart.paint());
    pins.draw();
  });
  const charts = app.runs.map((run) => new Chart(app, run, redraw));
  const pins = new Pins(app, charts);
  app.on(["current", "blockers", "listing", "lanes", "scale", "finding"], redraw);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);

  /** @type {HTMLInputElement} */
  const toScale = h("input", { type: "checkbox", change: () => app.rescale(toScale.checked) });
  const entry = (/** @type {string} */ name) => span("", span(`swatch ${name}`), name);
  const cancelled = entry("cancelled");
  app.on(["lanes"], () => (cancelled.hidden = app.runs.every((run) => run.cancellations.length === 0)));
  cancelled.hidden = true;
  const head = h(
    "div",
    { class: "head" },
    h("h2", {}, "Timeline"),
    h("div", { class: "legend" }, ...LEGEND.map(entry), cancelled),
    h(
      "label",
      { title: "Give each turn room by its ticks. Otherwise long turns are shortened, so that short ones show." },
      toScale,
      "To scale",
    ),
    tool("Zoom out (-)", () => app.zoom(1 / 2), icon("minus")),
    tool("Zoom in (+)", () => app.zoom(2), icon("plus")),
    tool("Show the whole run (0)", () => app.zoom(0), icon("fit")),
  );
  const body = h(
    "div",
    { class: "charts", "aria-busy": "true", "--charts": charts.length },
    ...charts.map((chart) => chart.element),
    pins.element,
  );
  app.on(["lanes"], () => body.setAttribute("aria-busy", String(app.runs.some((run) => !run.isAnnotated))));
  return h("section", { class: "panel timeline", "aria-label": "Timeline" }, head, body);
}
