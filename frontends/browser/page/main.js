// Puts the page together.

import { ask, messageOf } from "./api.js";
import { App } from "./app.js";
import { comparison } from "./compare.js";
import { consolePanel } from "./console.js";
import { fill, h, prose } from "./dom.js";
import { toast } from "./notice.js";
import { SourcePanel } from "./source.js";
import { splitter } from "./splitter.js";
import { stackPanel } from "./stack.js";
import { timeline } from "./timeline.js";
import { toolbar } from "./toolbar.js";
import { VariablesPanel } from "./variables.js";

async function main() {
  const app = new App(await ask(0, "runs", {}));
  addEventListener("unhandledrejection", (event) => app.say(messageOf(event.reason), true));
  document.title = `${app.runs.map((run) => run.name).join(" · ")} – reprise`;

  const lower = consolePanel(app);
  const side = h("aside", {}, app.runs.length > 1 && comparison(app), stackPanel(app), new VariablesPanel(app).element);
  const middle = h("div", { class: "middle" }, new SourcePanel(app).element, splitter(lower, "height"), lower);
  fill(document.body, toolbar(app), timeline(app), h("main", {}, middle, splitter(side, "width"), side), toast(app));
  app.start();
}

main().catch((error) => fill(document.body, prose("empty error", messageOf(error))));
