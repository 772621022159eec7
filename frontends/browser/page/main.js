// Puts the page together.

import { ask, messageOf } from "./api.js";
import { App } from "./app.js";
import { causePanel } from "./cause.js";
import { caveatBar } from "./caveats.js";
import { Comparison } from "./compare.js";
import { consolePanel } from "./console.js";
import { fill, h, prose } from "./dom.js";
import { toast } from "./notice.js";
import { SourcePanel } from "./source.js";
import { splitter } from "./splitter.js";
import { stackPanel } from "./stack.js";
import { timeline } from "./timeline.js";
import { toolbar } from "./toolbar.js";
import { VariablesPanel } from "./variables.js";
import { WhyPanel } from "./why.js";
import { learnCommands } from "./words.js";

async function main() {
  const app = new App(await ask(0, "runs", {}));
  learnCommands(app.run.overview.commands);
  addEventListener("unhandledrejection", (event) => app.say(messageOf(event.reason), true));
  document.title = `${app.runs.map((run) => run.name).join(" · ")} – reprise`;

  const answers = h(
    "div",
    { class: "answers" },
    causePanel(app),
    app.runs.length > 1 && new Comparison(app).element,
    new WhyPanel(app).element,
  );
  const lower = h("div", { class: "dock" }, consolePanel(app), caveatBar(app));
  const middle = h("div", { class: "middle" }, new SourcePanel(app).element, splitter(lower, "top"), lower);
  const side = h("aside", {}, stackPanel(app), new VariablesPanel(app).element);
  const panels = h("main", {}, answers, splitter(answers, "right"), middle, splitter(side, "left"), side);
  fill(document.body, toolbar(app), timeline(app), panels, toast(app));
  await app.start();
}

main().catch((error) => fill(document.body, prose("empty error", messageOf(error))));
