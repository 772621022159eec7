// The cause that a hunt has found, and stored with its failing run.

import { caveat } from "./caveats.js";
import { fill, h, prose, span } from "./dom.js";
import { sourceLine } from "./finding.js";
import { stepLabel } from "./pins.js";
import { taskChip, threadChip } from "./stack.js";
import { whereabouts, withShortPaths } from "./words.js";

/** @import { App } from "./app.js" */

/** @param {App} app */
export function causePanel(app) {
  const run = app.runs.findLast((it) => it.overview.cause);
  const cause = run?.overview.cause;
  if (!run || !cause) return null;
  /** @type {Finding} */
  const finding = {
    kind: "cause",
    subject: null,
    steps: cause.sites.map(([place, when]) => {
      const spot = when && { ...when, place };
      return { spots: run.index ? [null, spot] : [spot, null], contrasts: [] };
    }),
  };
  const site = (/** @type {Site} */ [place, spot], /** @type {number} */ index) => {
    const click = () => {
      if (app.finding !== finding) app.showFinding(finding);
      if (spot) app.goto(spot, run);
    };
    // The letters are those of the pins, which may be another finding's.
    const badge = h("span", { class: "badge", hidden: app.runs.length > 1 }, stepLabel(finding, index));
    app.on(["finding"], () => (badge.hidden = app.finding !== finding));
    const row = h("button", { class: "site-row", disabled: !spot, click });
    app.on(["current"], () =>
      row.setAttribute("aria-current", String(app.run === run && run.current?.moment === spot?.moment)),
    );
    return fill(
      row,
      badge,
      place.task ? taskChip(place.task) : threadChip(place.thread),
      sourceLine(run, place),
      span("where", whereabouts(place)),
    );
  };
  // Beside another run, the first difference is drawn instead.
  if (app.runs.length === 1) app.finding = finding;
  const proof = cause.proven && span("proof", "Without that, the same run passes");
  return h(
    "section",
    { class: "panel cause", "aria-label": "Cause" },
    h("div", { class: "head" }, h("h2", {}, "Cause"), proof),
    h("div", { class: "body" }, prose("sentence", withShortPaths(cause.summary)), ...cause.sites.map(site)),
    h("div", { class: "foot" }, ...cause.caveats.map((it) => caveat(it.text))),
  );
}
