// One run's lanes: their labels, and the canvas that they are painted on.

import { coalesced } from "./api.js";
import { fill, h, span } from "./dom.js";
import { TaskLane } from "./lanes.js";
import { LANE, Painter, RULER } from "./paint.js";
import { followPointer } from "./pointer.js";
import { runLabel, taskChip, threadChip } from "./stack.js";

/** @import { App } from "./app.js" */
/** @import { Lane } from "./lanes.js" */
/** @import { Run } from "./run.js" */

/** Each reason for a wait costs a seek, so a few are asked for at a time. */
const WAITS_AT_ONCE = 24;

export class Chart {
  canvas = h("canvas");
  #labels = h("div", { class: "labels" });
  /** @type {[lane: Lane, index: number][]} The turns after which a wait is on show, with room for its reason. */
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
    app.on(["lanes", "finding"], () => this.#label());
    app.on(["current"], () => this.#select());
  }

  #label() {
    const { app, run, element } = this;
    // The threads of a finding go to the top, if they would otherwise be out of sight.
    const involved = app.spotsIn(run).map((spot) => spot.thread);
    run.arrange([]);
    const isOutOfSight = (/** @type {number} */ thread) =>
      RULER + ((run.lanes.get(thread)?.row ?? 0) + 1) * LANE > element.clientHeight;
    const corner = app.runs.length > 1 ? runLabel(run) : [span("dim", "ticks")];
    const draw = () => fill(this.#labels, h("div", { class: "corner" }, ...corner), ...run.rows.map(this.#labelOf));
    draw();
    if (element.isConnected && involved.some(isOutOfSight)) {
      run.arrange([...involved, run.current?.thread ?? 0]);
      draw();
    }
    this.#revealed = "";
    this.#select();
    if (involved.length > 0) element.scrollTop = 0;
  }

  /** @param {Lane} lane */
  #labelOf = (lane) => {
    const { app, run } = this;
    const { thread, stream, row, name } = lane;
    if (lane instanceof TaskLane) {
      const { task } = lane;
      const click = () => app.move({ kind: "task", stream, task, time: run.current?.time ?? 0 }, run);
      const title = `Task ${task} ${name}`;
      return h("button", { class: "label", title, click }, taskChip(task), span("name", name || `task ${task}`));
    }
    const { processes } = run.overview;
    const isFirst = run.rows[row - 1]?.stream !== stream && processes.length > 1;
    const process = isFirst && processes.find((it) => it.process === stream);
    const click = () => {
      const now = run.current;
      if (now?.stream === stream && lane.isAlive(now.time)) app.goto({ moment: now.moment, thread }, run);
      else app.move({ kind: "thread", thread }, run);
    };
    const title = process ? `Process ${process.pid}: ${process.command.join(" ")}` : `Thread ${thread} ${name}`;
    return h(
      "button",
      { class: process ? "label process" : "label", title, click },
      threadChip(thread),
      // Tests and workers differ at the ends of their names.
      span("name tail", h("bdi", {}, name || `thread ${thread}`)),
      process && span("dim", `pid ${process.pid}`),
    );
  };

  #select() {
    const { app, run } = this;
    const lanes = [run.lanes.get(run.current?.thread ?? 0), run.task].filter((lane) => lane !== undefined);
    this.element.classList.toggle("active", app.runs.length > 1 && app.run === run);
    for (const label of this.#labels.querySelectorAll("[aria-current]")) label.removeAttribute("aria-current");
    for (const lane of lanes) this.#labels.children[1 + lane.row]?.setAttribute("aria-current", "true");
    const key = `${run.current?.moment} ${run.current?.thread}`;
    if (this.#revealed !== key) lanes.forEach((lane) => this.reveal(lane));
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

  #explain = coalesced(
    async () => {
      const { run } = this;
      await run.later(async () => {
        const turns = this.#unexplained.filter(([lane, index]) => !lane.waits.has(index)).slice(0, WAITS_AT_ONCE);
        if (turns.length === 0) return;
        await run.findWaits(turns);
        this.redraw();
      });
    },
    () => this.canvas,
  );
}
