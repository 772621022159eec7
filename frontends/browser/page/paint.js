// Paints a chart. The work is bounded by its pixels, however many turns and hits lie behind them.

import { rank } from "./axis.js";
import { exact, printColor, threadColor } from "./words.js";

/** @import { Chart } from "./chart.js" */
/** @import { Lane } from "./lanes.js" */

/** As `--ruler` and `--lane` in the style sheet. */
export const [RULER, LANE] = [22, 26];
const BAR = 12;
/** With less room than this for each turn, a lane is shaded by how much it ran. */
const CROWDED = 3;
/** A wait needs this much room to say what it is for. */
const ROOM_FOR_WORDS = 44;

/**
 * How far below the middle of a lane a series is drawn. Print points of one loop would hide each other.
 * @param {import("./listing.js").Listing | undefined} listing
 * @param {number} series
 */
export const lift = (listing, series) =>
  listing?.query.kind === "prints" && listing.query.points.length > 1 ? [-5, 5, 0][series % 3] : 0;

export class Painter {
  #style = getComputedStyle(document.documentElement);
  /** @type {[lane: Lane, index: number][]} */
  #unexplained = [];

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {Chart} chart
   * @param {number} width
   * @param {number} height
   */
  constructor(context, chart, width, height) {
    this.context = context;
    this.chart = chart;
    this.width = width;
    this.height = height;
    this.run = chart.run;
    this.axis = chart.run.axis;
    this.from = this.axis.time(0);
    this.to = this.axis.time(width);
  }

  /** @returns {[lane: Lane, index: number][]} The turns whose waits would be labelled better if their reasons were known. */
  paint() {
    const { context, chart, run } = this;
    context.font = `11px ${this.#style.getPropertyValue("--sans")}`;
    context.textBaseline = "middle";
    const first = chart.laneAt(RULER)?.row ?? 0;
    const lanes = run.rows.slice(first, first + Math.ceil(this.height / LANE) + 1);
    const ticks = this.#ticks();
    for (const lane of lanes) this.#backdrop(lane);
    for (const [x] of ticks) this.#box("--grid", x, RULER, 1, this.height);
    this.#switches();
    for (const lane of lanes) this.#turns(lane);
    for (const lane of lanes) this.#dots(lane);
    for (const lane of lanes) this.#marks(lane);
    this.#ruler(ticks);
    this.#cursor();
    return this.#unexplained;
  }

  /** @param {string} name */
  #ink(name, alpha = 1) {
    const { context } = this;
    context.fillStyle = context.strokeStyle = this.#style.getPropertyValue(name);
    context.globalAlpha = alpha;
  }

  /** @type {(color: string, x: number, y: number, width: number, height: number, alpha?: number) => void} */
  #box = (color, x, y, width, height, alpha) => {
    this.#ink(color, alpha);
    this.context.fillRect(x, y, width, height);
  };

  /**
   * Far outside the canvas, coordinates lose their precision.
   * @param {Time} time
   */
  #x(time) {
    return Math.max(-10, Math.min(this.axis.x(time), this.width + 10));
  }

  /** @returns {[x: number, time: Time][]} Round times, about evenly spaced. */
  #ticks() {
    const SPACING = 120;
    /** @type {[number, Time][]} */
    const ticks = [];
    for (let x = 4; x < this.width; x += SPACING) {
      const [from, to] = [this.axis.time(x), this.axis.time(x + SPACING / 2)];
      const step = 10 ** Math.max(0, Math.floor(Math.log10(to - from)));
      const time = Math.ceil(from / step) * step;
      x = Math.round(this.axis.x(time));
      ticks.push([x, time]);
    }
    return ticks;
  }

  /** @param {[x: number, time: Time][]} ticks */
  #ruler(ticks) {
    this.#box("--panel", 0, 0, this.width, RULER);
    this.#box("--line", 0, RULER - 1, this.width, 1);
    for (const [x, time] of ticks) {
      this.#box("--line", x, RULER - 7, 1, 6);
      this.#ink("--faint");
      this.context.fillText(exact(time), x + 4, RULER / 2);
    }
    const [left, right] = this.axis.window;
    if (this.axis.isZoomed)
      this.#box("--accent", left * (this.width - 6), 0, (right - left) * (this.width - 6) + 6, 3, 0.7);
  }

  /** @param {Lane} lane */
  #backdrop(lane) {
    const top = this.chart.y(lane) - LANE / 2;
    if (this.run.current && lane.isAt(this.run.current)) this.#box("--accent", 0, top, this.width, LANE, 0.07);
    if (lane.row > 0 && this.run.rows[lane.row - 1].stream !== lane.stream) this.#box("--line", 0, top, this.width, 1);
  }

  /** A line from the end of each turn to the start of the next, where there is room. */
  #switches() {
    const { start, thread } = this.run.overview.turns;
    const [first, end] = [Math.max(1, rank(start, this.from)), rank(start, this.to)];
    if (end - first > this.width / (2 * CROWDED)) return;
    for (let turn = first; turn < end; turn++) {
      const [from, to] = [turn - 1, turn].map((it) => this.run.lanes.get(thread[it]));
      if (from && to)
        this.#box(
          "--faint",
          Math.round(this.#x(start[turn]) - 0.5),
          this.chart.y(from),
          1,
          this.chart.y(to) - this.chart.y(from),
          0.4,
        );
    }
  }

  /** @param {Lane} lane */
  #turns(lane) {
    const y = this.chart.y(lane);
    const [first, last] = [Math.max(0, lane.latest(this.from)), lane.latest(this.to)];
    this.#pause(lane, -1, lane.born, lane.starts[0] ?? lane.died);
    // Each pass of the loop moves on by a turn, and in a crowd by a pixel.
    for (let index = first; index <= last;) {
      const [left, right] = [this.#x(lane.starts[index]), this.#x(lane.ends[index])];
      const [column, color] = [Math.floor(left), threadColor(lane.threadOf(index))];
      const crowd = lane.latest(this.axis.time(column + CROWDED));
      if (crowd > index + 1) {
        const [from, to] = [this.axis.time(column), this.axis.time(column + CROWDED)];
        this.#box(
          color,
          column,
          y - BAR / 2,
          CROWDED,
          BAR,
          0.3 + (0.7 * (lane.work(to) - lane.work(from))) / (to - from),
        );
        index = crowd + (lane.ends[crowd] > this.axis.time(column + CROWDED + 1) ? 0 : 1);
        if (index > crowd) this.#pause(lane, crowd, lane.ends[crowd], lane.starts[index] ?? lane.died);
        continue;
      }
      this.#ink(color);
      this.context.beginPath();
      this.context.roundRect(left, y - BAR / 2, Math.max(right - left, 1), BAR, 2);
      this.context.fill();
      this.#pause(lane, index, lane.ends[index], lane.starts[++index] ?? lane.died);
    }
  }

  /** @type {(lane: Lane, index: number, from: Time, to: Time) => void} */
  #pause = (lane, index, from, to) => {
    const [left, right, y] = [this.#x(from), this.#x(to), this.chart.y(lane)];
    const what = index < 0 ? null : this.run.waitAfter(lane, index);
    if (right - left < 1) return;
    if (what === null) return this.#box(threadColor(lane.threadOf(index)), left, y - 1, right - left, 2, 0.45);
    this.#box("--wait", left, y - BAR / 2, right - left, BAR);
    const [start, end] = [Math.max(left, 0), Math.min(right, this.width)];
    if (end - start < ROOM_FOR_WORDS) return;
    if (!lane.waits.has(index)) this.#unexplained.push([lane, index]);
    // The tip has the whole sentence.
    const words = what.replace(/ at 0x\w+|`/g, "").split(" ");
    const starts = words.map((_, dropped) => words.slice(0, words.length - dropped).join(" ") + (dropped ? "…" : ""));
    const label = starts.find((text) => this.context.measureText(text).width + 8 < end - start);
    this.#ink("--dim");
    if (label) this.context.fillText(label, start + 5, y + 0.5);
  };

  /** @param {Lane} lane */
  #dots(lane) {
    const { output, prints, history } = this.run.listings;
    const y = this.chart.y(lane);
    output?.dots
      .get(lane.thread)
      ?.forEach(({ times }) => this.#each(times, 2, (x) => this.#box("--dim", x - 1, y + BAR / 2 + 1, 2, 5)));
    for (const { times, series } of prints?.dots.get(lane.thread)?.filter(Boolean) ?? []) {
      this.#series(times, printColor(series), y + lift(prints, series), 4, 4.5);
    }
    history?.dots.get(lane.thread)?.forEach(({ times }) => this.#series(times, "--history", y, 16, 3.5));
  }

  /**
   * A shape at each of some times, or a band where they crowd.
   * @type {(times: Time[], color: string, y: number, corners: number, radius: number) => void}
   */
  #series = (times, color, y, corners, radius) => {
    const SPACING = 4;
    let last = -Infinity;
    this.#each(times, SPACING, (x, count) => {
      const isBand = count > 2 || (count > 1 && x - last < 2 * SPACING);
      if (isBand) this.#box(color, Math.floor(x), y - 2, SPACING + 1, 4);
      else this.#shape(color, x, y, corners, radius);
      last = x;
    });
  };

  /**
   * Draws at each of some times, but at most once in `spacing` pixels.
   * @param {Time[]} times
   * @param {number} spacing
   * @param {(x: number, count: number) => void} draw Is told how many it stands for.
   */
  #each(times, spacing, draw) {
    for (let index = rank(times, this.from - 1); index < times.length && times[index] <= this.to;) {
      const x = this.#x(times[index]);
      const next = Math.max(index + 1, rank(times, this.axis.time(x + spacing)));
      draw(x, next - index);
      index = next;
    }
  }

  /**
   * A regular polygon that points up, with a rim.
   * @type {(color: string, x: number, y: number, corners: number, radius: number) => void}
   */
  #shape = (color, x, y, corners, radius) => {
    const { context } = this;
    context.beginPath();
    for (let corner = 0; corner < corners; corner++) {
      const angle = (2 * Math.PI * corner) / corners;
      context.lineTo(x + radius * Math.sin(angle), y - radius * Math.cos(angle));
    }
    context.closePath();
    this.#ink("--panel");
    context.lineWidth = 2.5;
    context.stroke();
    this.#ink(color);
    context.fill();
  };

  /** @type {(color: string, x: number, y: number) => void} */
  #cross = (color, x, y) => {
    const path = new Path2D(`M${x - 4} ${y - 4}l8 8m0 -8l-8 8`);
    this.context.lineCap = "round";
    for (const [ink, width] of /** @type {const} */ ([
      ["--panel", 5.5],
      [color, 2.5],
    ])) {
      this.#ink(ink);
      this.context.lineWidth = width;
      this.context.stroke(path);
    }
  };

  /** @param {Lane} lane */
  #marks(lane) {
    const y = this.chart.y(lane);
    for (const [kind, { times }] of lane.marks) {
      this.#each(times, 4, (x) => {
        if (kind === "panic") this.#shape("--bad", x, y + 2, 3, 9);
        else if (kind === "cancellation") this.#cross("--bad", x, y);
        else if (kind === "signal") this.#shape("--signal", x, y, 5, 6);
        else this.#box(kind === "failure" ? "--bad" : "--dim", Math.min(x, this.width - 2) - 1, y - 10, 3, 20);
      });
    }
  }

  #cursor() {
    const { context, run } = this;
    if (!run.current) return;
    const x = Math.min(Math.round(this.#x(run.current.time)), run.current.time > this.to ? Infinity : this.width - 1);
    this.#box("--cursor", x - 0.75, RULER - 4, 1.5, this.height, run === this.chart.app.run ? 1 : 0.45);
    context.beginPath();
    for (const [dx, dy] of [
      [-5, -9],
      [5, -9],
      [0, -1],
    ])
      context.lineTo(x + dx, RULER + dy);
    context.fill();
  }
}
