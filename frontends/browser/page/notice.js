// What the page has to say: of the moment that it has come to, and of what went wrong.

import { fill, h, icon, prose, span, tool } from "./dom.js";
import { count } from "./words.js";

/** @import { App } from "./app.js" */

/**
 * Why the page stands here, to be shown under the present line.
 * @param {App} app
 */
export function news(app) {
  const { current, panics } = app.run;
  const panic = panics.find((it) => it.moment === current?.moment);
  /** @type {News | null | undefined} */
  const news = current?.news ?? (panic && { kind: "failure", what: "panicked", text: panic.text });
  if (news?.kind === "failure") {
    return h(
      "div",
      { class: "news failure" },
      icon("bolt"),
      h("div", {}, h("b", {}, news.what), news.text && h("pre", {}, news.text)),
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
