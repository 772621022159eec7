// What is drawn over the charts: where two runs part, a racing pair, a chain of causes, and who
// waits for whom.

import { fill, svg } from "./dom.js";
import { RULER } from "./paint.js";
import { whereabouts } from "./words.js";

/** @import { App } from "./app.js" */
/** @import { Chart } from "./chart.js" */

const RADIUS = 9;
/** Pins are moved apart to this distance, so that each can be seen and clicked. */
const SPACING = 2 * RADIUS + 4;

/** @typedef {{x: number, y: number, isInSight: boolean}} Position */

/**
 * What a finding calls its step at `index`, here and in its panel.
 * @param {Finding} finding
 * @param {number} index
 */
export const stepLabel = ({ kind }, index) =>
  kind === "swap" || kind === "cause" ? String.fromCharCode(65 + index) : String(index + 1);

export class Pins {
  element = svg("svg", { class: "pins" });
  #app;
  #charts;
  /** Drawing the same again would swallow a click that is under way. */
  #drawn = svg("g");

  /**
   * @param {App} app
   * @param {Chart[]} charts
   */
  constructor(app, charts) {
    this.#app = app;
    this.#charts = charts;
  }

  draw() {
    const { finding } = this.#app;
    const blockers = this.#charts.flatMap((chart) => this.#blockers(chart));
    const drawing = svg("g", {}, ...blockers, ...this.#parting(), ...(finding ? this.#finding(finding) : []));
    if (!drawing.isEqualNode(this.#drawn)) fill(this.element, (this.#drawn = drawing));
  }

  /**
   * Where a spot is, or else the edge beyond which it lies.
   * @param {Chart} chart
   * @param {Pick<Spot, "time" | "thread">} spot
   * @returns {Position}
   */
  #locate(chart, { time, thread }) {
    const [own, box] = [this.element, chart.canvas].map((it) => it.getBoundingClientRect());
    const lane = chart.run.lanes.get(thread);
    const [x, y] = [chart.run.axis.x(time), lane ? chart.y(lane) : RULER];
    const [nearX, nearY] = [Math.max(0, Math.min(x, box.width)), Math.max(RULER, Math.min(y, box.height))];
    return { x: box.left - own.left + nearX, y: box.top - own.top + nearY, isInSight: x === nearX && y === nearY };
  }

  /**
   * An arc at the present, from each thread that waits to each that it waits for.
   * @param {Chart} chart
   */
  #blockers(chart) {
    const { blockers, current } = chart.run;
    const locate = (/** @type {number} */ thread) => this.#locate(chart, { time: current?.time ?? 0, thread });
    return blockers.flatMap((blocker) => {
      const others = "joins" in blocker ? [blocker.joins] : blocker.holders.map((holder) => holder.thread);
      const from = locate(blocker.thread);
      return others
        .map(locate)
        .filter((to) => from.isInSight && to.isInSight)
        .map((to) => {
          const bulge = (to.y > from.y ? 12 : 28) + Math.abs(to.y - from.y) / 2;
          const d = `M${from.x} ${from.y}C${from.x - bulge} ${from.y} ${to.x - bulge} ${to.y} ${to.x - 2} ${to.y}m-6 -4l6 4l-6 4`;
          return svg("path", { class: "blocked", d });
        });
    });
  }

  #parting() {
    return this.#charts.flatMap((chart, run) => {
      const first = this.#app.parting[run];
      if (!first) return [];
      const x = chart.run.axis.x(first.time);
      const [own, box] = [this.element, chart.canvas].map((it) => it.getBoundingClientRect());
      if (x < 0 || x > box.width) return [];
      const flag = x > 110 ? -100 : 0;
      return svg(
        "g",
        {
          class: "parting",
          transform: `translate(${box.left - own.left + x} ${box.top - own.top})`,
          click: () => this.#app.goto(first, chart.run),
        },
        svg("path", { d: `M0 3V${box.height}` }),
        svg("rect", { x: flag, y: 3, width: 100, height: 16, rx: 3 }),
        svg("text", { x: flag + 50, y: 11.5, textLength: 90, lengthAdjust: "spacingAndGlyphs" }, "the runs part here"),
      );
    });
  }

  /**
   * A finding's pins on one chart, in the order of time. Each is as near its `anchor` as the others allow.
   * @param {Finding} finding
   * @param {Chart} chart
   */
  #spread(finding, chart) {
    const pins = finding.steps.flatMap(({ spots: { [chart.run.index]: spot } }, index) => {
      const anchor = spot && this.#locate(chart, spot);
      return spot && anchor ? { chart, spot, index, anchor, ...anchor } : [];
    });
    pins.sort((a, b) => a.spot.time - b.spot.time);
    const [own, box] = [this.element, chart.canvas].map((it) => it.getBoundingClientRect());
    let [left, right] = [box.left - own.left + RADIUS, box.right - own.left - RADIUS];
    for (const pin of pins) left = (pin.x = Math.max(pin.x, left)) + SPACING;
    for (const pin of pins.toReversed()) right = (pin.x = Math.min(pin.x, right)) - SPACING;
    for (const pin of pins)
      pin.y = Math.max(box.top - own.top + RULER + RADIUS, Math.min(pin.y, box.bottom - own.top - RADIUS));
    return pins;
  }

  /** @param {Finding} finding */
  #finding(finding) {
    const pins = this.#charts.map((chart) => this.#spread(finding, chart));
    const stems = pins
      .flat()
      .flatMap(({ anchor, x, y, isInSight }) =>
        isInSight && Math.abs(x - anchor.x) > RADIUS
          ? svg("path", { class: "stem", d: `M${anchor.x} ${y}v${RADIUS + 3}H${x}V${y}` })
          : [],
      );
    const twins = pins[0].flatMap((upper) => {
      const lower = pins[1]?.find((it) => it.index === upper.index);
      const middle = (upper.y + (lower?.y ?? 0)) / 2;
      return lower
        ? svg("path", {
            class: "twin",
            d: `M${upper.x} ${upper.y}C${upper.x} ${middle} ${lower.x} ${middle} ${lower.x} ${lower.y}`,
          })
        : [];
    });
    const arrows = pins.flatMap((own) => own.slice(1).map((to, index) => arrow(own[index], to, to.chart.run.outcome)));
    const heads = pins.flat().map(({ chart, spot, index, x, y, isInSight }) =>
      svg(
        "g",
        {
          class: `pin ${isInSight ? "" : "beyond"}`,
          "data-run": chart.run.index,
          transform: `translate(${x} ${y})`,
          click: () => this.#app.goto(spot, chart.run),
        },
        svg("title", {}, whereabouts(spot.place ?? {})),
        svg("circle", { r: RADIUS }),
        svg("text", { y: 0.5 }, stepLabel(finding, index)),
      ),
    );
    return [...twins, ...stems, ...arrows, ...heads];
  }
}

/**
 * @param {Position} from
 * @param {Position} to
 * @param {string} className
 */
function arrow(from, to, className) {
  const gap = RADIUS + 2;
  const length = Math.hypot(to.x - from.x, to.y - from.y) - gap;
  const angle = (Math.atan2(to.y - from.y, to.x - from.x) * 180) / Math.PI;
  const d = length > gap + 4 ? `M${gap} 0H${length}m-7 -4l7 4l-7 4` : "";
  const transform = `translate(${from.x} ${from.y}) rotate(${angle})`;
  return svg("g", { class: `arrow ${className}`, transform }, svg("path", { class: "rim", d }), svg("path", { d }));
}
