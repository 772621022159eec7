// How two runs differ, and the chain of causes that makes one fail.

import { ask, messageOf, pause } from "./api.js";
import { caveat } from "./caveats.js";
import { button, fill, h, prose, span, tool } from "./dom.js";
import { card } from "./finding.js";
import { capitalized, count, withoutTerminalAdvice } from "./words.js";

/** @import { App } from "./app.js" */

/** How many times as long a search may take after one that has run out of time. */
const LONGER = 4;

export class Comparison {
  #app;
  /** @type {Differences | undefined} */
  #differences;
  /** @type {Explanation | undefined} */
  #explanation;
  /** What is being done, or why that has led nowhere. */
  #remark = "Aligning the runs…";
  #body = h("div", { class: "body" });
  #foot = h("div", { class: "foot" });
  #action = span("action");
  /** @type {Promise<void>} The analysis answers one question at a time. */
  #queue = Promise.resolve();
  #waiting = 0;

  /** @param {App} app */
  constructor(app) {
    this.#app = app;
    const head = h("div", { class: "head" }, h("h2", {}, "Differences"), this.#action);
    this.element = h(
      "section",
      { class: "panel comparison", "aria-label": "Differences" },
      head,
      this.#body,
      this.#foot,
    );
    app.on(["finding"], () => this.#draw());
    app.on(["explain"], () => app.seconds !== null && this.#inquire(() => this.#explain(app.seconds)));
    this.#draw();
    this.#inquire(() => this.#diff());
  }

  /** @param {() => Promise<string>} question Its answer is a remark, or empty. */
  #inquire(question) {
    this.#body.setAttribute("aria-busy", String(++this.#waiting > 0));
    this.#queue = this.#queue.then(async () => {
      this.#remark = await question().catch(messageOf);
      const find = tool(
        "Find the cause, by experiment",
        () => this.#inquire(() => this.#explain(null)),
        "Find the cause",
      );
      find.classList.add("primary");
      fill(this.#action, this.#differences?.obstacle === null && !this.#explanation && find);
      this.#draw();
      this.#body.scrollTop = 0;
      this.#body.setAttribute("aria-busy", String(--this.#waiting > 0));
    });
  }

  async #diff() {
    const { findings, parting } = (this.#differences = await ask(0, "diff", {}));
    this.#app.parting = parting;
    this.#app.showFinding(findings[0] ?? null);
    return findings.length > 0
      ? ""
      : "The runs do not differ in their inputs, their lines, their output or their endings.";
  }

  /** @param {number | null} seconds Null for the usual time. */
  async #explain(seconds) {
    const tally = span("dim", "Experimenting…");
    const stop = tool("Stop the experiments", () => ask(0, "abandon", {}), "Stop");
    fill(this.#action, h("div", { class: "progress" }, tally, stop));
    const answer = ask(0, "explain", { seconds });
    while (await Promise.race([answer.then(() => false), pause(300).then(() => true)])) {
      tally.textContent = count(await ask(0, "experiments", {}), "experiment");
    }
    const { chain, reason, experiments, seconds: given } = (this.#explanation = await answer);
    this.#app.keepChain(given);
    if (chain) this.#app.showFinding(chain);
    return reason
      ? `No cause was isolated in ${count(experiments, "experiment")}: ${withoutTerminalAdvice(reason)}`
      : "";
  }

  #draw() {
    const [app, differences, explanation] = [this.#app, this.#differences, this.#explanation];
    const obstacle = differences?.obstacle && withoutTerminalAdvice(differences.obstacle);
    fill(
      this.#body,
      this.#remark && prose("empty", capitalized(this.#remark)),
      explanation?.chain && card(app, explanation.chain, explanation),
      ...(differences?.findings ?? []).map((finding) => card(app, finding)),
      obstacle && prose("empty obstacle", `No cause can be looked for: ${obstacle}`),
    );
    // The bar under the console says which trace is cut short.
    const caveats = [explanation, differences].flatMap((it) => it?.caveats ?? []).filter((it) => it.kind !== "cut");
    const seconds = LONGER * Math.max(explanation?.seconds ?? 0, 10);
    const again = () => this.#inquire(() => this.#explain(seconds));
    fill(
      this.#foot,
      ...[...new Set(caveats.map((it) => it.text))].map(caveat),
      explanation?.isFinished === false && button(`Search again, for up to ${seconds} seconds`, again),
    );
  }
}
