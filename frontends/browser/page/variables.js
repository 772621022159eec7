// The variables of the selected frame, and expressions to watch, as trees.

import { ask, coalesced, messageOf } from "./api.js";
import { fill, h, icon, isSelecting, prose, span, tool } from "./dom.js";
import { coloredValue } from "./highlight.js";
import { exact, withoutTerminalAdvice } from "./words.js";

/** @import { App } from "./app.js" */

/** How many children are on show at once. */
const PAGE = 100;
/** A longer value may not fit its row, so even one without children opens. */
const SHORT = 28;

/** @param {Branch} branch */
const keyOf = ({ root, path }) => `${path.join(".")} ${root}`;

export class VariablesPanel {
  #app;
  #body = h("div", { class: "body", role: "tree" });
  /** @type {Map<string, Opened>} Rows stay open from one moment to the next. */
  #opened = new Map();
  /** @type {Map<string, Outlines>} */
  #children = new Map();
  /** @type {Map<string, {branch: Branch, text: string}>} The rows without children that are open, with all their text. */
  #wholes = new Map();
  /** The summaries at this moment and at the one before, to show what a step has changed. */
  #seen = { moment: "", scope: "", now: new Map(), before: new Map() };

  /** @param {App} app */
  constructor(app) {
    this.#app = app;
    const field = h("input", {
      "aria-label": "Watch an expression",
      placeholder: "Watch an expression",
      spellcheck: "false",
    });
    const submit = (/** @type {Event} */ event) => {
      event.preventDefault();
      if (field.value.trim()) app.watch([...app.watches, field.value.trim()]);
      field.value = "";
    };
    const head = h("div", { class: "head" }, h("h2", {}, "Variables"), h("form", { submit }, field));
    this.element = h("section", { class: "panel variables", "aria-label": "Variables" }, head, this.#body);
    app.on(["current", "watches"], this.#refresh);
  }

  #refresh = coalesced(
    async () => {
      const { run, watches } = this.#app;
      const [{ at, place }, opened] = [run, [...this.#opened.values()]];
      if (!at) return;
      const answer = await ask(run.index, "values", { at, watches, opened });
      this.#children = new Map(opened.map((it, index) => [keyOf(it), answer.children[index]]));
      for (const whole of this.#wholes.values()) {
        whole.text = await ask(run.index, "whole", { at, branch: whole.branch }).catch(messageOf);
      }

      const [seen, scope] = [this.#seen, `${run.index} ${at.thread} ${place?.function}`];
      const before = seen.scope !== scope ? new Map() : seen.moment === at.moment ? seen.before : seen.now;
      this.#seen = { moment: at.moment, scope, now: new Map(), before };

      const watched = watches.flatMap((text, index) => {
        const rows = answer.watches[index];
        const remove = tool(
          `Stop watching ${text}`,
          () => this.#app.watch(watches.filter((it) => it !== text)),
          icon("close"),
        );
        if (typeof rows !== "string") return this.#tree(rows[0], 0, remove);
        return h(
          "div",
          { class: "value", title: withoutTerminalAdvice(rows) },
          span("twisty"),
          span("name", text),
          span("summary dim", rows.split("\n")[0]),
          span("actions", remove),
        );
      });
      const locals =
        answer.locals.length > 0 ? this.#forest(answer.locals, 0) : [prose("empty", "No variables are in scope yet")];
      const focused = this.#body.querySelector(":focus")?.getAttribute("data-key");
      fill(this.#body, watched.length > 0 && h("div", { class: "watches" }, ...watched), h("div", {}, ...locals));
      if (focused)
        /** @type {HTMLElement | null} */ (this.#body.querySelector(`[data-key="${CSS.escape(focused)}"]`))?.focus();
    },
    () => this.#body,
  );

  /**
   * @param {Outlines} rows
   * @param {number} depth
   * @returns {HTMLElement[]}
   */
  #forest(rows, depth) {
    return typeof rows === "string"
      ? [prose("empty", withoutTerminalAdvice(rows))]
      : rows.flatMap((row) => this.#tree(row, depth));
  }

  /**
   * @param {Outline} row
   * @param {number} depth
   * @param {HTMLElement} [extra] One more button.
   */
  #tree(row, depth, extra) {
    const [app, key, { expression }] = [this.#app, keyOf(row), row];
    const opened = row.children > 0 ? this.#opened.get(key) : undefined;
    // A variable that shadows another has its name, and seldom its type.
    const identity = `${key} ${row.name} ${row.type}`;
    const isChanged = (this.#seen.before.get(identity) ?? row.summary) !== row.summary;
    this.#seen.now.set(identity, row.summary);

    const isLong = row.children === 0 && row.summary.length > SHORT;
    const [opens, whole] = [isLong || row.children > 0, isLong ? this.#wholes.get(key) : undefined];
    const toggle = () => {
      if (!opens || isSelecting()) return;
      if (!isLong) return this.#open(row, opened ? null : 0);
      if (!this.#wholes.delete(key)) this.#wholes.set(key, { branch: { root: row.root, path: row.path }, text: "" });
      this.#refresh();
    };
    const why = () => expression && app.run.at && app.askWhy({ kind: "value", at: app.run.at, expression });
    const origin = (/** @type {boolean} */ follow) => () =>
      expression && app.move({ kind: "origin", expression, follow });
    const actions = expression
      ? [
          tool(`Every value of ${expression}`, () => app.showHistory(expression), icon("history")),
          tool(`Follow ${expression} back through moves and copies`, origin(true), icon("edge", true)),
          tool(`Where did ${expression} come from?`, origin(false), icon("origin")),
          tool(`Why does ${expression} have this value?`, why, "why?"),
        ]
      : [];
    /** @type {HTMLElement} */
    const element = h(
      "div",
      {
        class: isChanged ? "value changed" : "value",
        role: "treeitem",
        tabindex: 0,
        title: `${row.name}: ${row.type}\n${row.summary}`,
        "aria-level": depth + 1,
        "aria-expanded": opens && String(Boolean(opened ?? whole)),
        "data-key": key,
        "--depth": depth,
        click: toggle,
        keydown: (/** @type {KeyboardEvent} */ event) => event.key === "Enter" && event.target === element && toggle(),
      },
      span("twisty", opens && icon("chevron")),
      span("name", row.name),
      span("summary", ...coloredValue(row.summary)),
      span("type-name", span("", row.isIndexed ? `${row.type} · ${exact(row.children)}` : row.type)),
      span("actions", extra, ...actions),
    );
    if (whole) return [element, h("pre", { class: "whole", "--depth": depth + 1 }, whole.text)];
    if (!opened) return [element];
    const children = this.#forest(this.#children.get(key) ?? [], depth + 1);
    return [
      element,
      ...(row.children > PAGE || opened.from > 0 ? [this.#pager(row, opened, depth + 1)] : []),
      ...children,
    ];
  }

  /**
   * @param {Outline} row
   * @param {Opened} opened
   * @param {number} depth
   */
  #pager(row, { from, to }, depth) {
    const last = Math.floor((row.children - 1) / PAGE) * PAGE;
    const page = (/** @type {number} */ start) => () => this.#open(row, Math.max(0, Math.min(start, last)));
    return h(
      "div",
      { class: "value pager", "--depth": depth },
      tool("First page", page(0), icon("edge", true)),
      tool("Previous page", page(from - PAGE), icon("chevron", true)),
      span("dim", `${exact(from)}..${exact(Math.min(to, row.children))} of ${exact(row.children)}`),
      tool("Next page", page(to), icon("chevron")),
      tool("Last page", page(last), icon("edge")),
    );
  }

  /**
   * @param {Branch} branch
   * @param {number | null} from The first child to show, or null to close it.
   */
  #open({ root, path }, from) {
    if (from === null) this.#opened.delete(keyOf({ root, path }));
    else this.#opened.set(keyOf({ root, path }), { root, path, from, to: from + PAGE });
    this.#refresh();
  }
}
