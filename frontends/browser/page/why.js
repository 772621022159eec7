// `why`: the lines that a failure, a value or a line depends on. Each opens to those that it depends on.

import { ask, askWithCaveats, coalesced, messageOf } from "./api.js";
import { caveat } from "./caveats.js";
import { button, fill, h, icon, prose, span, tool } from "./dom.js";
import { colored, coloredValue, highlight } from "./highlight.js";
import { runLabel, taskChip, threadChip } from "./stack.js";
import {
  capitalized,
  count,
  exact,
  functionName,
  whereabouts,
  withShortPaths,
  withoutTerminalAdvice,
} from "./words.js";

/** @import { App } from "./app.js" */
/** @import { Child } from "./dom.js" */

/** How many steps are listed at first. The likeliest come first. */
const FIRST = 8;
/** How many are asked for at first, since a step opens to any of them. */
const ASKED = 100;

export class WhyPanel {
  #app;
  #head = h("div", { class: "head" });
  #body = h("div", { class: "body" });
  #foot = h("div", { class: "foot" });
  /** @type {{why: Why, slice: Slice, caveats: Caveat[]} | null} */
  #answer = null;
  #limit = ASKED;
  #listed = FIRST;
  /** @type {Set<string>} The rows that are open, each as the indices of the steps that lead to it. */
  #opened = new Set();
  /** @type {number | null} The run whose answer is awaited. */
  #awaited = null;

  /** @param {App} app */
  constructor(app) {
    this.#app = app;
    this.element = h(
      "section",
      { class: "panel why", "aria-label": "Why", hidden: true },
      this.#head,
      this.#body,
      this.#foot,
    );
    app.on(["why"], async () => {
      [this.#limit, this.#listed, this.#answer] = [ASKED, FIRST, null];
      this.#opened.clear();
      this.element.hidden = !app.why;
      this.element.setAttribute("aria-busy", "true");
      if (app.why && app.run.current) this.element.scrollIntoView({ block: "nearest" });
      this.#mark([]);
      await this.#stop();
      this.#refresh();
    });
    app.on(["current"], () => this.#select());
  }

  async #stop() {
    if (this.#awaited !== null) await ask(this.#awaited, "stopWhy", {});
  }

  #refresh = coalesced(
    async () => {
      const { why } = this.#app;
      if (!why) return;
      this.#title(why);
      if (!this.#answer) {
        const working = span("dim", "Following the dependences back…");
        fill(
          this.#body,
          h(
            "div",
            { class: "empty progress" },
            h("progress"),
            working,
            button("Stop", () => this.#stop()),
          ),
        );
        fill(this.#foot);
      }
      this.#awaited = why.run;
      const answer = await askWithCaveats(why.run, "why", { about: why.about, limit: this.#limit }).catch(messageOf);
      this.#awaited = null;
      if (why !== this.#app.why) return;
      if (typeof answer === "string") {
        const again = button("Try again", () => this.#app.askWhy(why.about, this.#app.runs[why.run]));
        fill(this.#body, h("div", { class: "empty" }, prose("", capitalized(answer)), again));
        return;
      }
      this.#answer = { why, slice: answer.value, caveats: answer.caveats };
      this.#draw();
    },
    () => this.element,
  );

  /** @param {Why} why */
  #title({ run: index, about }) {
    const app = this.#app;
    const run = app.runs[index];
    const subject = about.kind === "value" ? about.expression : about.kind === "line" ? "this line ran" : "it failed";
    fill(
      this.#head,
      h("h2", {}, "Why"),
      span(about.kind === "value" ? "name subject expression" : "name subject", subject),
      app.runs.length > 1 && span("whose", ...runLabel(run)),
      about.kind !== "failure" &&
        run.hasFailed &&
        tool("Why did it fail?", () => app.askWhy({ kind: "failure" }, run), icon("bolt"), "The failure"),
      tool("Close this answer", () => app.askWhy(null), icon("close")),
    );
  }

  #draw() {
    if (!this.#answer) return;
    const { why, slice, caveats } = this.#answer;
    const listed = slice.steps.slice(0, this.#listed);
    const rest = slice.steps.length - listed.length + slice.omitted;
    const more = () => {
      this.#listed *= 3;
      if (this.#listed <= slice.steps.length || slice.omitted === 0) return this.#draw();
      this.#limit *= 4;
      this.#refresh();
    };
    const focused = this.#body.querySelector(".twisty:focus")?.getAttribute("data-path");
    fill(
      this.#body,
      slice.tests.length > 1 && this.#testPicker(why, slice),
      h(
        "pre",
        { class: "sentence", title: slice.summary },
        listed.length > 0 ? slice.summary : withoutTerminalAdvice(slice.summary),
      ),
      h("div", { role: "list" }, ...listed.map((_, index) => this.#row(why, slice, [index]))),
      rest > 0 && h("div", { class: "more" }, button(`${count(rest, "more step")}`, more)),
    );
    fill(this.#foot, ...caveats.map((it) => caveat(it.text)));
    /** @type {HTMLElement | null} */ (this.#body.querySelector(`.twisty[data-path="${focused}"]`))?.focus();
    this.#select();
    this.#mark(listed);
  }

  /** @param {WhyStep[]} steps */
  #mark(steps) {
    this.#app.slice = steps;
    this.#app.tell("slice");
  }

  #select() {
    const { run, why } = this.#app;
    for (const row of this.#body.querySelectorAll("[data-moment]")) {
      const isHere = why?.run === run.index && row.getAttribute("data-moment") === run.current?.moment;
      row.setAttribute("aria-current", String(isHere));
    }
  }

  /**
   * @param {Why} why
   * @param {Slice} slice
   */
  #testPicker({ run: index, about }, { tests, summary }) {
    const run = this.#app.runs[index];
    const chosen = (about.kind === "failure" && about.test) || tests.find((name) => summary.startsWith(`${name} `));
    const change = () => {
      this.#app.move({ kind: "failure", test: picker.value }, run);
      this.#app.askWhy({ kind: "failure", test: picker.value }, run);
    };
    const options = tests.map((name) => h("option", { value: name, selected: name === chosen }, name));
    /** @type {HTMLSelectElement} */
    const picker = h("select", { "aria-label": "Failed test", change }, ...options);
    return h("label", { class: "tests" }, span("dim", `${count(tests.length, "test")} failed`), picker);
  }

  /**
   * @param {Why} why
   * @param {Slice} slice
   * @param {number[]} path The indices of the steps that lead to this one, and its own.
   * @returns {HTMLElement}
   */
  #row(why, slice, path) {
    const [index, key] = [path[path.length - 1], path.join(" ")];
    const step = slice.steps[index];
    // In a loop, steps depend on each other.
    const sources = step.from.filter((other) => !path.includes(other));
    const isOpen = this.#opened.has(key);
    const toggle = () => {
      if (!this.#opened.delete(key)) this.#opened.add(key);
      this.#draw();
    };
    const label = `What step ${index + 1} depends on`;
    const twisty = {
      class: "twisty",
      title: label,
      "aria-label": label,
      "aria-expanded": String(isOpen),
      "data-path": key,
      click: toggle,
    };
    const hasThreads = slice.steps.some((it) => it.thread !== slice.steps[0].thread);
    const code = step.source === null ? [functionName(step)] : colored(highlight(step.source)[0]);
    const visit = h(
      "button",
      {
        class: "visit",
        title: step.source,
        click: () => this.#app.goto({ moment: step.moment, thread: step.thread }, this.#app.runs[why.run]),
      },
      span("badge", String(index + 1)),
      span("text name", ...code),
      span(
        "context",
        step.count > 1 && `×${exact(step.count)}`,
        hasThreads && threadChip(step.thread),
        step.task ? taskChip(step.task) : null,
        span("where", whereabouts(step)),
      ),
      span("facts", ...facts(step)),
    );
    return h(
      "div",
      { role: "listitem" },
      h(
        "div",
        { class: "why-step", "data-moment": step.moment },
        sources.length > 0 ? h("button", twisty, icon("chevron")) : span("twisty"),
        visit,
      ),
      isOpen &&
        h(
          "div",
          { class: "sources", role: "list" },
          ...sources.map((other) => this.#row(why, slice, [...path, other])),
        ),
    );
  }
}

/**
 * What a step set or tested, what it took in, and what its variables were before it.
 * @param {WhyStep} step
 * @returns {Child[]}
 */
function facts({ kind, variable, value, input, remark, operands }) {
  const shown = (/** @type {string} */ text) =>
    h("span", { class: "summary name", title: text }, ...coloredValue(text));
  const isVerdict = kind === "branch" && (value === "true" || value === "false");
  const offset = input?.offset ?? null;
  return [
    value !== null && span("fact result", !isVerdict && span("name", `${variable} = `), shown(value)),
    input && span("fact remark", `from ${offset === null ? "" : `byte ${exact(offset)} of `}${input.name}`),
    remark && prose("fact remark", withShortPaths(remark)),
    ...operands.map((it) => span("fact", `${it.name} was `, shown(it.value))),
  ];
}
