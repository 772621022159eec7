// The turns of a run, sorted into a lane for each thread.

import { rank } from "./axis.js";

export class Lane {
  /** @type {number[]} The numbers of its turns. */
  turns = [];
  /** @type {Time[]} */
  starts = [];
  /** @type {Time[]} */
  ends = [];
  /** @type {number[]} The ticks that it has run before each turn. */
  #before = [];
  /** @type {Map<Mark["kind"], {times: Time[], all: Mark[]}>} */
  marks = new Map();
  ticks = 0;
  row = 0;
  name = "";

  /**
   * @param {ThreadLife} life
   * @param {Time} end
   */
  constructor(life, end) {
    this.thread = life.thread;
    this.stream = life.stream;
    this.parent = life.parent;
    this.born = life.born;
    this.died = life.died ?? end;
  }

  /**
   * @param {number} turn
   * @param {Time} start
   * @param {Time} end
   */
  add(turn, start, end) {
    this.turns.push(turn);
    this.starts.push(start);
    this.ends.push(end);
    this.#before.push(this.ticks);
    this.ticks += end - start;
  }

  /** @param {Mark} mark No earlier than the last of its kind. */
  mark(mark) {
    const own = this.marks.get(mark.kind) ?? { times: [], all: [] };
    this.marks.set(mark.kind, own);
    own.times.push(mark.time);
    own.all.push(mark);
  }

  /**
   * The index of its last turn to have begun by `time`, or -1.
   * @param {Time} time
   */
  latest(time) {
    return rank(this.starts, time) - 1;
  }

  /**
   * The ticks that it has run by `time`.
   * @param {Time} time
   */
  work(time) {
    const index = this.latest(time);
    return index < 0 ? 0 : this.#before[index] + Math.min(time, this.ends[index]) - this.starts[index];
  }

  /** @param {Time} time */
  isAlive(time) {
    return this.born <= time && time < this.died;
  }
}

/**
 * The threads of a process stay together, and processes come in the order of their birth.
 * @param {Overview} overview
 * @returns {Map<number, Lane>} By thread, from top to bottom.
 */
export function sortIntoLanes({ lanes: lives, turns, marks, end }) {
  const groups = Map.groupBy(lives, (life) => life.stream);
  const lanes = new Map([...groups.values()].flat().map((life) => [life.thread, new Lane(life, end)]));
  [...lanes.values()].forEach((lane, row) => (lane.row = row));
  turns.thread.forEach((thread, turn) => lanes.get(thread)?.add(turn, turns.start[turn], turns.start[turn + 1] ?? end));
  for (const mark of marks) lanes.get(mark.thread)?.mark(mark);
  return lanes;
}
