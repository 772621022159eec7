// How two runs differ, and the chain of causes that makes one fail.

import { ask, coalesced, messageOf, pause } from "./api.js";
import { fill, h, prose, span, tool } from "./dom.js";
import { colored, coloredValue, highlight } from "./highlight.js";
import { stepLabel } from "./pins.js";
import { threadChip } from "./stack.js";
import { count, whereabouts } from "./words.js";

/** @import { App } from "./app.js" */

/** @type {Record<Finding["kind"], [title: string, story: string]>} */
const KINDS = {
  swap: ["Order", "two lines changed places"],
  branch: ["Branch", "the runs went different ways"],
  flow: ["Flow", "a line that only one run came to"],
  input: ["Input", "the runs were given different things"],
  output: ["Output", "the first line that differs"],
  ending: ["Ending", "the runs ended differently"],
  chain: ["Chain", "each difference causes the next"],
};

/** Pairing more hits than this would keep the analysis from the user's other questions. */
const MOST_PAIRED = 50_000;

/** @param {App} app */
export function comparison(app) {
  /** @type {Finding[]} */
  let findings = [];
  const [list, remark] = [h("div"), h("div", {}, prose("empty", "Aligning the runs…"))];
  const body = h("div", { class: "body", "aria-busy": "true" }, remark, list);
  app.on(["finding"], () => fill(list, ...findings.map((finding) => card(app, finding))));

  /** @param {() => Promise<string>} question Its answer is a remark, or empty. */
  const inquire = async (question) => {
    body.setAttribute("aria-busy", "true");
    const text = await question().catch(messageOf);
    fill(remark, text && prose("empty", text));
    body.setAttribute("aria-busy", "false");
    body.scrollTop = 0;
  };
  inquire(async () => {
    const diff = await ask(0, "diff", {});
    ({ findings, parting: app.parting } = diff);
    app.showFinding(findings[0] ?? null);
    const same = "The runs do not differ in their inputs, their lines or their output.";
    return withCaveats(findings.length > 0 ? "" : same, diff.caveats);
  });

  const explain = tool("Find the cause, by experiment", () => inquire(experiment), "Find the cause");
  explain.classList.add("primary");
  explain.hidden = app.runs[0].outcome !== "pass" || !app.runs[1].hasFailed;
  const experiment = async () => {
    const tally = span("dim", "Experimenting…");
    const working = h(
      "div",
      { class: "progress" },
      tally,
      tool("Stop the experiments", () => ask(0, "abandon", {}), "Stop"),
    );
    explain.replaceWith(working);
    const answer = ask(0, "explain", {}).finally(() => working.replaceWith(explain));
    while (await Promise.race([answer.then(() => false), pause(300).then(() => true)])) {
      tally.textContent = count(await ask(0, "experiments", {}), "experiment");
    }
    const { chain, experiments, caveats } = await answer;
    if (!chain) return withCaveats(`No cause was isolated in ${count(experiments, "experiment")}.`, caveats);
    findings = [chain, ...findings.filter((finding) => finding.kind !== "chain")];
    app.showFinding(chain);
    return withCaveats("", caveats);
  };

  markUnequalHits(app);
  const head = h("div", { class: "head" }, h("h2", {}, "Differences"), explain);
  return h("section", { class: "panel comparison", "aria-label": "Differences" }, head, body);
}

/** @param {App} app */
function markUnequalHits(app) {
  /** @type {Point[]} */
  let paired = [];
  const pair = coalesced(async () => {
    const { points, runs } = app;
    const isReady = runs.every(
      ({ listings: { prints } }) => prints?.status.isDone && prints.status.count <= MOST_PAIRED,
    );
    if (points === paired || !isReady) return;
    paired = points;
    // Why the runs cannot be paired is said where their differences would be.
    const unequal = await ask(0, "unequal", { points }).catch(() => []);
    if (app.points === points) for (const run of runs) run.unequal = new Set(unequal[run.index]);
    app.tell("listing");
  });
  app.on(["points"], () => app.runs.forEach((run) => run.unequal.clear()));
  app.on(["listing"], pair);
}

/**
 * @param {App} app
 * @param {Finding} finding
 */
function card(app, finding) {
  const [isOpen, [title, story]] = [app.finding === finding, KINDS[finding.kind]];
  const click = () => app.showFinding(isOpen ? null : finding);
  const words = finding.subject ? ["two uses of ", h("code", {}, finding.subject), " changed places"] : [story];
  const where = whereabouts(finding.steps[0].spots.find(Boolean)?.place ?? {});
  const head = h(
    "button",
    { "aria-expanded": String(isOpen), click },
    h("b", {}, title),
    span("name", ...words),
    !isOpen && span("dim", where),
  );
  const steps = isOpen ? finding.steps.flatMap((_, index) => step(app, finding, index)) : [];
  const columns = app.runs.map(({ name, outcome }) => span(`name caption ${outcome}`, name));
  return h("div", { class: "finding" }, head, isOpen && h("div", { class: "steps" }, span(""), ...columns, ...steps));
}

/**
 * The cells of some rows of three: what, and how it is in each run.
 * @param {App} app
 * @param {Finding} finding
 * @param {number} index
 */
function step(app, finding, index) {
  const { spots, contrasts } = finding.steps[index];
  const places = spots.map((spot) => spot?.place);
  const isOnePlace = new Set(places.flatMap((place) => (place ? whereabouts(place) : []))).size === 1;
  const visit = (/** @type {import("./run.js").Run} */ run) => {
    const [spot, other] = [index, 1 - index].map((it) => finding.steps[it]?.spots[run.index]);
    if (!spot) return span("dim", finding.kind === "chain" ? "passes" : "never");
    const order = finding.kind === "swap" && (spot.time < (other?.time ?? Infinity) ? "first" : "second");
    const label = order || whereabouts(spot.place ?? {}) || "go there";
    return h(
      "button",
      { class: "visit", title: `Go there in ${run.name}`, click: () => app.goto(spot, run) },
      threadChip(spot.thread),
      span("name link", label),
    );
  };
  const code = span("text name");
  const place = places[1] ?? places[0];
  if (isOnePlace && place?.file) {
    const show = (/** @type {string} */ text) =>
      fill(code, ...colored(highlight(text.split("\n")[(place.line ?? 0) - 1]?.trim() ?? "")[0]));
    app.runs[1].source(place.file).then(show, () => {});
  }
  const badge = span("badge", stepLabel(finding, index));
  const line = h("div", { class: "step", title: place && whereabouts(place) }, badge, code);
  const rows = contrasts.flatMap((it) => contrast(app, it));
  return spots.some(Boolean) ? [line, ...app.runs.map(visit), ...rows] : rows;
}

/**
 * Short values stand in their runs' columns, and long ones one under the other.
 * @param {App} app
 * @param {Contrast} contrast
 */
function contrast(app, { name, values }) {
  const LONGEST_IN_COLUMN = 14;
  const label = h("span", { class: "name contrast", title: name }, name);
  const cells = values.map((text) =>
    h(
      "span",
      { class: "summary name", title: text },
      ...(text === null ? [span("dim", "nothing")] : coloredValue(text)),
    ),
  );
  if (values.every((text) => (text?.length ?? 0) <= LONGEST_IN_COLUMN)) return [label, ...cells];
  const lines = app.runs.map((run) => h("div", {}, span(`light ${run.outcome}`), cells[run.index]));
  return [h("div", { class: "stacked" }, label, h("div", {}, ...lines))];
}

/**
 * A remark, followed by each way in which its answer is not whole.
 * @param {string} text
 * @param {Caveat[]} caveats
 */
function withCaveats(text, caveats) {
  return [text, ...caveats.map((caveat) => `Note: ${caveat.text}.`)].join(" ").trim();
}
