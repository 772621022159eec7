// What the mouse does on a chart: point to learn, click to go, drag to pan and scroll to zoom.

import { rank } from "./axis.js";
import { fill, h, span } from "./dom.js";
import { TaskLane } from "./lanes.js";
import { lift } from "./paint.js";
import { count, functionName, whereabouts } from "./words.js";

/** @import { Chart } from "./chart.js" */
/** @import { Lane } from "./lanes.js" */

/** How many pixels a click may miss a mark by, or move before it is a drag. */
const SLACK = 6;

/**
 * What lies under the pointer.
 * @typedef {{title: string, detail?: string | null, go: () => unknown}} Target
 */

/**
 * @param {Chart} chart
 * @param {number} x
 * @param {number} y
 * @returns {Promise<Target | null>}
 */
async function targetAt(chart, x, y) {
  const { app, run } = chart;
  const { start, thread } = run.overview.turns;
  const time = Math.max(0, Math.floor(run.axis.time(x)));
  // On the ruler, the lane is that of whoever runs.
  const lane = chart.laneAt(y) ?? run.lanes.get(thread[rank(start, time) - 1]);
  if (!lane) return null;
  /**
   * The index of the nearest of some times, or -1 if none is within reach.
   * @param {Time[]} times
   */
  const nearest = (times) => {
    const distance = (/** @type {number} */ index) =>
      index in times ? Math.abs(run.axis.x(times[index]) - x) : Infinity;
    const after = rank(times, time);
    const index = distance(after) < distance(after - 1) ? after : after - 1;
    return distance(index) <= SLACK ? index : -1;
  };

  // Panics are added last, and matter most.
  const mark = [...lane.marks.values()].flatMap(({ times, all }) => all[nearest(times)] ?? []).at(-1);
  if (mark) {
    const words = mark.kind === "panic" ? { title: "panicked", detail: mark.text } : { title: mark.text };
    return { ...words, go: () => app.goto({ moment: mark.moment }, run) };
  }
  for (const kind of /** @type {const} */ (["history", "prints", "output"])) {
    const listing = run.listings[kind];
    const near = (listing?.dots.get(lane.thread) ?? []).flatMap(({ series, times, rows }) => {
      const index = nearest(times);
      const dx = run.axis.x(times[index]) - x;
      return index < 0 ? [] : { row: rows[index], distance: Math.hypot(dx, chart.y(lane) + lift(listing, series) - y) };
    });
    const row = near.length > 0 && (await listing?.row(near.sort((a, b) => a.distance - b.distance)[0].row));
    if (!row) continue;
    const go = () => {
      app.showTab(kind);
      app.goto({ moment: row.moment }, run);
    };
    return { title: { history: "wrote", prints: "printed", output: "output" }[kind], detail: row.text, go };
  }
  if (!lane.isAlive(time)) return null;
  /** @type {Move} */
  const to =
    lane instanceof TaskLane
      ? { kind: "task", time, stream: lane.stream, task: lane.task }
      : { kind: "time", time, thread: lane.thread };
  return { ...activity(chart, lane, time), go: () => app.move(to, run) };
}

/**
 * @param {Chart} chart
 * @param {Lane} lane
 * @param {Time} time
 */
function activity({ run }, lane, time) {
  const index = lane.latest(time);
  const isTask = lane instanceof TaskLane;
  if (index < 0)
    return { title: isTask ? "spawned, and yet to be polled" : `started by thread ${lane.parent}, and yet to run` };
  const doing = isTask ? `polled by thread ${lane.threadOf(index)}` : "running";
  if (time < lane.ends[index])
    return { title: `${doing}, for ${count(lane.ends[index] - lane.starts[index], "tick")}` };
  const [what, place] = [run.waitAfter(lane, index), lane.waits.get(index)?.place];
  if (what === null) return { title: "ready, while another thread runs" };
  return {
    title: isTask ? (what ? `waiting for ${what}` : "not being polled") : `waiting: ${what || "system call"}`,
    detail: place?.function && `${functionName(place)}  ${whereabouts(place)}`,
  };
}

/** @param {Chart} chart */
export function followPointer(chart) {
  const { canvas, redraw } = chart;
  const { axis } = chart.run;
  const tip = h("div", { class: "tip", role: "tooltip" });
  /** @type {{x: number, hasMoved: boolean} | null} */
  let press = null;
  let hovers = 0;
  const hide = () => {
    hovers++;
    tip.remove();
  };

  /** @param {PointerEvent} event */
  const hover = async ({ offsetX, offsetY, clientX, clientY }) => {
    const own = ++hovers;
    const target = await targetAt(chart, offsetX, offsetY);
    if (own !== hovers) return;
    canvas.style.cursor = target ? "pointer" : "";
    if (!target) return hide();
    document.body.append(fill(tip, span("", target.title), target.detail && h("pre", {}, target.detail)));
    tip.style.left = `${Math.max(4, Math.min(clientX + 10, innerWidth - tip.offsetWidth - 8))}px`;
    tip.style.top = `${clientY + 16}px`;
  };

  canvas.addEventListener("pointerleave", hide);
  canvas.addEventListener("pointercancel", () => (press = null));
  canvas.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    press = { x: event.clientX, hasMoved: false };
    canvas.setPointerCapture(event.pointerId);
  });
  canvas.addEventListener("pointermove", (event) => {
    if (!press) return hover(event);
    if (!press.hasMoved && Math.abs(event.clientX - press.x) < SLACK) return;
    axis.pan(press.x - event.clientX);
    press = { x: event.clientX, hasMoved: true };
    hide();
    redraw();
  });
  canvas.addEventListener("pointerup", async (event) => {
    const isClick = press && !press.hasMoved;
    press = null;
    hide();
    if (isClick) (await targetAt(chart, event.offsetX, event.offsetY))?.go();
  });
  /** @param {WheelEvent} event */
  const wheel = (event) => {
    event.preventDefault();
    const [dx, dy] = [event.deltaX, event.deltaY];
    // A pinch comes as a wheel with Ctrl, in small steps.
    if (event.shiftKey || Math.abs(dx) > Math.abs(dy)) axis.pan(dx || dy);
    else axis.zoom(2 ** Math.max(-1, Math.min(-dy / (event.ctrlKey ? 50 : 200), 1)), event.offsetX);
    hide();
    redraw();
  };
  canvas.addEventListener("wheel", wheel, { passive: false });
}
