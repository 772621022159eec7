// One finding, as a card: its steps, and how each is in either run.

import { fill, h, prose, span } from "./dom.js";
import { colored, coloredValue, highlight } from "./highlight.js";
import { stepLabel } from "./pins.js";
import { runName, threadChip } from "./stack.js";
import { count, whereabouts } from "./words.js";

/** @import { App } from "./app.js" */
/** @import { Run } from "./run.js" */

const LONGEST_IN_COLUMN = 14;

/** @type {Record<Finding["kind"], [title: string, story: string]>} */
const KINDS = {
  cause: ["Cause", "what the hunt has found"],
  cut: ["Cut short", "a trace ends here, before its run did"],
  swap: ["Order", "two lines changed places"],
  branch: ["Branch", "the runs went different ways"],
  flow: ["Flow", "a line that only one run came to"],
  input: ["Input", "the runs were given different things"],
  output: ["Output", "the first line that differs"],
  ending: ["Ending", "the runs ended differently"],
  chance: ["Chance", ""],
  chain: ["Chain", "each difference causes the next"],
};

/**
 * A line of a run's source, which is filled in when that has come.
 * @param {Run} run
 * @param {Place | undefined} place
 */
export function sourceLine(run, place) {
  const code = span("text name");
  const show = (/** @type {string} */ text) => {
    code.title = text.split("\n")[(place?.line ?? 0) - 1]?.trim() ?? "";
    fill(code, ...colored(highlight(code.title)[0]));
  };
  if (place?.file) run.source(place.file).then(show, () => {});
  return code;
}

/**
 * @param {App} app
 * @param {Finding} finding
 * @param {Explanation} [explanation] What goes with a chain.
 */
export function card(app, finding, explanation) {
  const [isOpen, [title]] = [app.finding === finding, KINDS[finding.kind]];
  const click = () => app.showFinding(isOpen ? null : finding);
  const where = whereabouts(finding.steps[0].spots.find(Boolean)?.place ?? {});
  const head = h(
    "button",
    { "aria-expanded": String(isOpen), click },
    h("b", {}, title),
    prose("story", story(finding, where)),
    !isOpen && finding.kind !== "chance" && span("dim", where),
  );
  if (!isOpen) return h("div", { class: "finding" }, head);
  const steps = finding.steps.flatMap((_, index) => [
    ...gap(app, finding, index, explanation?.leftOut ?? []),
    ...step(app, finding, index),
  ]);
  const columns = app.runs.map((run) => span(`caption ${run.outcome}`, runName(run)));
  const table = h("div", { class: "steps" }, span(""), ...columns, ...steps);
  return h("div", { class: "finding" }, head, table, explanation && transitions(app, explanation.transitions));
}

/**
 * @param {Finding} finding
 * @param {string} where
 */
function story({ kind, subject }, where) {
  if (kind === "chance") return `no input differs, but ${where} reads ${subject}`;
  return subject ? `two uses of \`${subject}\` changed places` : KINDS[kind][1];
}

/**
 * The cells of some rows of three: what, and how it is in each run.
 * @param {App} app
 * @param {Finding} finding
 * @param {number} index
 */
function step(app, finding, index) {
  const { spots, contrasts } = finding.steps[index];
  if (!spots.some(Boolean)) return contrasts.flatMap((it) => contrast(app, it));
  const places = spots.map((spot) => spot?.place);
  const isOnePlace = new Set(places.flatMap((place) => (place ? whereabouts(place) : []))).size === 1;
  // Where there is nothing else to say of a run, its first value is the link.
  const linked = isOnePlace && finding.kind !== "swap" && contrasts[0] && isShort(contrasts[0]) ? contrasts[0] : null;
  const visit = (/** @type {Run} */ run) => {
    const spot = spots[run.index];
    if (!spot) return span("dim", absence(finding, run));
    // A comes first in the first run, and B in the second.
    const order = finding.kind === "swap" && (index === run.index ? "first" : "second");
    const value = linked?.values[run.index];
    const label = order || (!isOnePlace && whereabouts(spot.place ?? {})) || "go there";
    return h(
      "button",
      { class: "visit", title: `Go there in ${run.name}`, click: () => app.goto(spot, run) },
      threadChip(spot.thread),
      value ? span("name link literal", value) : span("name link", label),
    );
  };
  const side = places[1] ? 1 : 0;
  const what = isOnePlace
    ? [sourceLine(app.runs[side], places[side]), span("where", whereabouts(places[side] ?? {}))]
    : [span("dim", finding.kind === "branch" ? "went on to" : "")];
  return [
    h("div", { class: "step" }, span("badge", stepLabel(finding, index)), ...what),
    h("span", { class: "name contrast", title: linked?.name }, linked?.name),
    ...app.runs.map(visit),
    ...contrasts.filter((it) => it !== linked).flatMap((it) => contrast(app, it)),
  ];
}

/** @param {Contrast} contrast */
const isShort = ({ values }) => values.every((text) => (text?.length ?? 0) <= LONGEST_IN_COLUMN);

/**
 * Why a run has no part in a step.
 * @param {Finding} finding
 * @param {Run} run
 */
function absence({ kind }, run) {
  if (kind === "chance") return "";
  if (kind === "chain") return "passes";
  if (run.outcome === "cut") return "cut short";
  return kind === "cut" ? "goes on" : kind === "output" ? "no more" : "never";
}

/**
 * The links that the chain leaves out just before its step at `index`.
 * @param {App} app
 * @param {Finding} finding
 * @param {number} index
 * @param {Step[]} leftOut
 */
function gap(app, finding, index, leftOut) {
  const [from, to] = [finding.steps[index - 1], finding.steps[index]];
  const links = leftOut.filter((link) => (!from || !isBefore(link, from)) && isBefore(link, to));
  const visit = (/** @type {Step} */ { spots: [, spot], contrasts }) =>
    h(
      "button",
      { class: "link", title: whereabouts(spot?.place ?? {}), click: () => spot && app.goto(spot, app.runs[1]) },
      contrasts.map((it) => it.name).join(" and "),
    );
  return links.length > 0
    ? [h("div", { class: "gap" }, `${count(links.length, "link")} left out:`, ...links.map(visit))]
    : [];
}

/**
 * Whether the failing run came to one step before another. Within a tick, the address only rises.
 * @param {Step} first
 * @param {Step} second
 */
function isBefore({ spots: [, first] }, { spots: [, second] }) {
  const address = (/** @type {Spot} */ spot) => parseInt(spot.moment.split(".")[2], 16);
  return Boolean(first && second && (first.time - second.time || address(first) - address(second)) < 0);
}

/**
 * @param {App} app
 * @param {Transition[]} all
 */
function transitions(app, all) {
  const run = app.runs[1];
  const transition = (/** @type {Transition} */ { from, to, at, lines }) =>
    h(
      "button",
      { class: "transition", click: () => app.goto(at, run) },
      prose("", `from ${from} to ${to ?? "the failure"}`),
      ...lines.map((place) => h("div", { class: "excerpt" }, span("dim", String(place.line)), sourceLine(run, place))),
    );
  const title = h("h3", {}, "Transitions ", span("dim", "the defect is likely to be where the cause changes"));
  return all.length > 0 && h("div", { class: "transitions" }, title, ...all.map(transition));
}

/**
 * Short values stand in their runs' columns, and long ones one under the other.
 * @param {App} app
 * @param {Contrast} contrast
 */
function contrast(app, { name, values }) {
  const label = h("span", { class: "name contrast", title: name }, name);
  const cells = values.map((text) =>
    h(
      "span",
      { class: "summary name", title: text },
      ...(text === null ? [span("dim", "nothing")] : coloredValue(text)),
    ),
  );
  if (isShort({ name, values })) return [label, ...cells];
  const lines = app.runs.map((run) => h("div", {}, span(`light ${run.outcome}`), cells[run.index]));
  return [h("div", { class: "stacked" }, label, h("div", {}, ...lines))];
}
