// What the page has to say: of the moment that it has come to, and of what went wrong.

import { fill, h, icon, prose, span, tool } from "./dom.js";
import { count } from "./words.js";

/** @import { App } from "./app.js" */

/**
 * Why the page stands here, to be shown under the present line.
 * @param {App} app
 */
export function news(app) {
  const { current, note, panics, cancellations, hasFailed } = app.run;
  if (!current) return null;
  // A note is of one line. It does not follow the reader to another thread or frame.
  const isHere = (
    /** @type {At} */ {
      moment,
      thread,
      frame = Math.max(
        0,
        current.frames.findIndex((it) => it.user),
      ),
    },
  ) => moment === current.moment && thread === current.thread && frame === current.frame;
  const [panic, cancellation] = [panics.find(isHere), cancellations.find(isHere)];
  const found = note && isHere(note) ? note.news : undefined;
  /** @type {News | undefined} */
  const news = found ?? (panic && { kind: "failure", what: "panicked", text: panic.text });
  if (news?.kind === "failure") {
    const isExplained = app.why?.run === app.run.index && app.why.about.kind === "failure";
    const why = () => app.askWhy({ kind: "failure" });
    return h(
      "div",
      { class: "news failure" },
      icon("bolt"),
      h("div", {}, h("b", {}, news.what), news.text && h("pre", {}, news.text)),
      found && hasFailed && !isExplained && tool("Why did it fail?", why, "why?"),
    );
  }
  if (!news && cancellation) {
    return h(
      "div",
      { class: "news failure" },
      icon("cancel"),
      h("div", {}, h("b", {}, "cancelled"), h("pre", {}, cancellation.text)),
    );
  }
  if (news?.kind !== "origin") return null;
  const code = (/** @type {string} */ text) => h("code", {}, text);
  const { old, new: next } = news.change ?? {};
  const story =
    old === undefined || next === undefined
      ? [news.whole ? " is made here" : " was followed up to here", ", and then copied ", count(news.copies, "time")]
      : old === next
        ? [" is about to be written with ", code(next), " again"]
        : [" is about to change from ", code(old), " to ", code(next)];
  return h(
    "div",
    { class: "news origin" },
    icon("origin"),
    h("div", {}, code(news.expression), ...story, news.by && span("", `, by ${news.by}`)),
  );
}

/** @param {App} app */
export function toast(app) {
  const element = h("div", { class: "toast", role: "status", hidden: true });
  app.on(["toast"], () => {
    element.hidden = !app.toast;
    element.classList.toggle("error", Boolean(app.toast?.isError));
    fill(
      element,
      app.toast && prose("", app.toast.text),
      tool("Dismiss", () => app.say(""), icon("close")),
    );
  });
  return element;
}
