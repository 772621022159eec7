// The form that opens under a line, to put a print point there.

import { ask, messageOf } from "./api.js";
import { fill, h, icon, prose, span, tool } from "./dom.js";
import { mentioned } from "./highlight.js";

/** @import { App } from "./app.js" */

/** @param {string} name */
const placeholder = (name) => `${name}={${name}:?}`;

/**
 * @param {App} app
 * @param {string} file
 * @param {number} line
 * @param {import("./highlight.js").Token[]} tokens
 */
export function printEditor(app, file, line, tokens) {
  const old = app.pointAt(file, line);
  const field = (/** @type {string} */ label, /** @type {string} */ hint, value = "") =>
    h("input", { "aria-label": label, placeholder: hint, value, spellcheck: "false", autocomplete: "off" });
  const format = field("Format", "{order.id} {lines[0]:?}", old?.format);
  const condition = field("Condition", "always", old?.condition);
  const [names, problem] = [span("names"), h("div", { role: "alert" })];
  const complain = (/** @type {unknown} */ error) => fill(problem, prose("error", messageOf(error)));

  const suggested = ask(app.run.index, "scope", { file, line }).then((scope) => {
    const add = (/** @type {string} */ name) => {
      format.value = `${format.value} ${placeholder(name)}`.trimStart();
      format.focus();
    };
    fill(names, ...scope.map((name) => tool(`Add ${name} to the format`, () => add(name), name)));
    if (format.value) return;
    // A whole `self` would crowd out the rest.
    const others = scope.filter((name) => name !== "self");
    const best = [mentioned(tokens, others), others.slice(-3), scope].find((some) => some.length > 0) ?? [];
    format.value = best.map(placeholder).join(" ") || "here";
    format.select();
  }, complain);

  /** @param {Point | null} point */
  const finish = (point) => {
    form.remove();
    app.replacePoint(old, point);
  };
  const submit = async (/** @type {Event} */ event) => {
    event.preventDefault();
    await suggested;
    const point = { run: app.run.index, file, line, format: format.value, condition: condition.value.trim() };
    const place = (/** @type {number} */ used) => {
      if (used !== line && app.pointAt(file, used))
        return complain(
          `line ${line} has no code, and line ${used}, the next that has, prints already\nhelp: click that line to change it`,
        );
      if (used !== line) app.say(`Line ${line} has no code, so line ${used} is used`);
      finish({ ...point, line: used });
    };
    await ask(app.run.index, "check", { point }).then(place, complain);
  };
  const visit = (/** @type {boolean} */ back) => () => {
    form.remove();
    app.move({ kind: "line", back, file, line });
  };
  /** @type {HTMLFormElement} */
  const form = h(
    "form",
    {
      class: "editor",
      submit,
      keydown: (/** @type {KeyboardEvent} */ event) => event.key === "Escape" && form.remove(),
    },
    h(
      "div",
      {},
      h("label", { class: "format" }, "print", format),
      h("label", {}, "if", condition),
      h("button", { class: "tool primary" }, "Print"),
      old && tool("Remove this print point", () => finish(null), "Remove"),
    ),
    h(
      "div",
      {},
      names,
      tool("Go to the previous run of this line", visit(true), icon("hit", true), "Back to here"),
      tool("Go to the next run of this line", visit(false), "Run to here", icon("hit")),
    ),
    problem,
  );
  return form;
}
