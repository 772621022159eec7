// The turns of a run, sorted into a lane for each thread, and the polls of each task.

import { rank } from "./axis.js";
import { functionName } from "./words.js";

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
  /** @type {Map<number, Waiting>} What it waits for, by the index of the turn before, as far as that is known. */
  waits = new Map();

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

  /**
   * The thread that runs its turn at `index`.
   * @param {number} _index
   */
  threadOf(_index) {
    return this.thread;
  }

  /** @param {Stop} stop */
  isAt(stop) {
    return stop.thread === this.thread;
  }
}

/** Its turns are polls, each on whichever thread. No thread has the number of its own `thread`. */
export class TaskLane extends Lane {
  #threads;

  /**
   * @param {TaskLife} life
   * @param {Time} end
   */
  constructor(life, end) {
    super({ ...life, thread: 0, parent: null }, end);
    this.task = life.task;
    this.name = life.function ? functionName({ ...life, file: null, line: null }) : "";
    this.#threads = life.polls.map(([, , thread]) => thread);
    life.polls.forEach(([start, stop], index) => this.add(index, start, stop));
  }

  /** @param {number} index */
  threadOf(index) {
    return this.#threads[Math.max(index, 0)] ?? 0;
  }

  /** @param {Stop} stop */
  isAt({ time, thread }) {
    const index = this.latest(time);
    return index >= 0 && time <= this.ends[index] && thread === this.#threads[index];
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
  turns.thread.forEach((thread, turn) => lanes.get(thread)?.add(turn, turns.start[turn], turns.start[turn + 1] ?? end));
  for (const mark of marks) lanes.get(mark.thread)?.mark(mark);
  return lanes;
}
