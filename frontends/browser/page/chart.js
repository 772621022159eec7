// One run's lanes: their labels, and the canvas that they are painted on.

import { ask, coalesced } from "./api.js";
import { fill, h, span } from "./dom.js";
import { LANE, Painter, RULER } from "./paint.js";
import { followPointer } from "./pointer.js";
import { threadChip } from "./stack.js";

/** @import { App } from "./app.js" */
/** @import { Lane } from "./lanes.js" */
/** @import { Run } from "./run.js" */

/** Each reason for a wait costs a seek, so a few are asked for at a time. */
const WAITS_AT_ONCE = 24;

export class Chart {
  canvas = h("canvas");
  #labels = h("div", { class: "labels" });
  /** @type {number[]} The turns after which a wait is on show, with room for its reason. */
  #unexplained = [];
  #revealed = "";

  /**
   * @param {App} app
   * @param {Run} run
   * @param {() => void} redraw
   */
  constructor(app, run, redraw) {
    this.app = app;
    this.run = run;
    this.redraw = redraw;
    this.element = h("div", { class: "chart", "aria-label": run.name, scroll: redraw }, this.#labels, this.canvas);
    new ResizeObserver(redraw).observe(this.element);
    followPointer(this);
    this.#label();
    app.on(["lanes"], () => this.#label());
    app.on(["current"], () => this.#select());
  }

  #label() {
    const { app, run } = this;
    const { processes } = run.overview;
    const byStream = new Map(processes.map((process) => [process.process, process]));
    const label = (/** @type {Lane} */ lane) => {
      const { thread, stream, row } = lane;
      const process = run.rows[row - 1]?.stream !== stream && processes.length > 1 && byStream.get(stream);
      const click = () => {
        const now = run.current;
        if (now?.stream === stream && lane.isAlive(now.time)) app.goto({ moment: now.moment, thread }, run);
        else app.move({ kind: "time", time: lane.starts[0] ?? lane.born, thread }, run);
      };
      const title = process ? `Process ${process.pid}: ${process.command.join(" ")}` : `Thread ${thread} ${lane.name}`;
      return h(
        "button",
        { class: process ? "label process" : "label", title, click },
        threadChip(thread),
        span("name", lane.name || `thread ${thread}`),
        process && span("dim", `pid ${process.pid}`),
      );
    };
    const corner =
      app.runs.length > 1 ? [span(`light ${run.outcome}`), span("name", run.name)] : [span("dim", "ticks")];
    fill(this.#labels, h("div", { class: "corner" }, ...corner));
    for (const lane of run.rows) this.#labels.append(label(lane));
    this.#select();
  }

  #select() {
    const { app, run } = this;
    const lane = run.lanes.get(run.current?.thread ?? 0);
    this.element.classList.toggle("active", app.runs.length > 1 && app.run === run);
    this.#labels.querySelector("[aria-current]")?.removeAttribute("aria-current");
    if (!lane) return;
    this.#labels.children[1 + lane.row].setAttribute("aria-current", "true");
    const key = `${run.current?.moment} ${lane.thread}`;
    if (this.#revealed !== key) this.reveal(lane);
    this.#revealed = key;
  }

  /** @param {Lane} lane */
  reveal(lane) {
    const [y, { clientHeight }] = [this.y(lane), this.element];
    if (y < RULER + LANE / 2 || y > clientHeight - LANE / 2) this.element.scrollTop += y - (clientHeight + RULER) / 2;
  }

  /**
   * The middle of a lane, on the canvas.
   * @param {Lane} lane
   */
  y(lane) {
    return RULER + (lane.row + 0.5) * LANE - this.element.scrollTop;
  }

  /**
   * @param {number} y
   * @returns {Lane | undefined}
   */
  laneAt(y) {
    return y < RULER ? undefined : this.run.rows[Math.floor((y - RULER + this.element.scrollTop) / LANE)];
  }

  paint() {
    const { canvas, element } = this;
    const [width, height] = [canvas.clientWidth, Math.min(element.clientHeight, this.#labels.offsetHeight)];
    canvas.style.height = `${height}px`;
    [canvas.width, canvas.height] = [width, height].map((size) => Math.round(size * devicePixelRatio));
    this.run.axis.width = Math.max(width, 1);
    const context = canvas.getContext("2d");
    if (!context) return;
    context.scale(devicePixelRatio, devicePixelRatio);
    this.#unexplained = new Painter(context, this, width, height).paint();
    if (this.#unexplained.length > 0) this.#explain();
  }

  #explain = coalesced(async () => {
    const { run } = this;
    await run.later(async () => {
      const turns = this.#unexplained.filter((turn) => !run.waits.has(turn)).slice(0, WAITS_AT_ONCE);
      if (turns.length === 0) return;
      const waits = await ask(run.index, "waits", { turns });
      turns.forEach((turn, index) => run.waits.set(turn, waits[index]));
      this.redraw();
    });
  });
}
