// One recording: what is known of it so far, and where the page stands in it.

import { ask } from "./api.js";
import { Axis } from "./axis.js";
import { sortIntoLanes } from "./lanes.js";
import { baseName } from "./words.js";

/** @import { Lane } from "./lanes.js" */
/** @import { Listing } from "./listing.js" */

export class Run {
  /** @type {Stop | null} */
  current = null;
  /** @type {Blocker[]} Who waits for whom there. */
  blockers = [];
  /** @type {Partial<Record<Query["kind"], Listing>>} */
  listings = {};
  /** @type {Map<number, Waiting>} By the number of the turn before. */
  waits = new Map();
  /** @type {Set<string>} The moments of the hits that differ from the other run's. */
  unequal = new Set();
  /** @type {Mark[]} */
  panics = [];
  axis = new Axis();
  /** @type {Stretch[]} */
  #overheads = [];
  hasLandmarks = false;
  /** @type {Promise<unknown>} */
  #background = Promise.resolve();
  /** @type {Map<string, Promise<string>>} */
  #sources = new Map();
  /** @type {Map<string, Record<number, number>>} */
  #counts = new Map();

  /**
   * @param {number} index
   * @param {Overview[]} all
   */
  constructor(index, all) {
    const overview = all[index];
    const names = all.map((it) => baseName(it.name));
    this.name = new Set(names).size === all.length ? names[index] : overview.name;
    this.index = index;
    this.overview = overview;
    this.outcome = overview.outcome;
    this.hasFailed = overview.outcome === "fail";
    this.lanes = sortIntoLanes(overview);
    this.rows = [...this.lanes.values()];
    const programs = new Map(overview.processes.map((it) => [it.process, baseName(it.command[0] ?? "")]));
    for (const lane of this.rows) {
      const isFirst = this.rows[lane.row - 1]?.stream !== lane.stream;
      if (isFirst) lane.name = programs.size > 1 ? (programs.get(lane.stream) ?? "") : "main";
    }
  }

  /** @returns {At | null} */
  get at() {
    return this.current && { moment: this.current.moment, thread: this.current.thread, frame: this.current.frame };
  }

  /** The selected frame. */
  get place() {
    return this.current?.frames[this.current.frame];
  }

  /** @param {boolean} isToScale */
  rescale(isToScale) {
    const panics = this.panics.map((mark) => mark.time);
    const knots = isToScale ? [] : this.overview.turns.start.concat(this.#overheads.flat(), panics);
    this.axis.rescale(this.overview.end, knots, this.#overheads);
  }

  /**
   * Runs slow questions one at a time. A browser makes only six requests at once, and steps need some.
   * @template T
   * @param {() => Promise<T>} job
   */
  later(job) {
    const result = this.#background.then(job);
    this.#background = result.catch(() => {});
    return result;
  }

  async findLandmarks() {
    const { names, panics, overheads } = await this.later(() => ask(this.index, "landmarks", {}));
    for (const lane of this.rows) lane.name = names[lane.thread] ?? lane.name;
    for (const panic of panics) this.lanes.get(panic.thread)?.mark(panic);
    this.panics = panics;
    this.#overheads = overheads;
    this.hasLandmarks = true;
  }

  /** @param {string} file */
  source(file) {
    const source = this.#sources.get(file) ?? ask(this.index, "source", { file });
    this.#sources.set(file, source);
    return source;
  }

  /**
   * How often a process ran each line of a file.
   * @param {string} file
   * @param {number} stream
   * @param {() => boolean} isWanted The user may have moved on by the time that its turn comes.
   */
  async counts(file, stream, isWanted) {
    const key = `${stream} ${file}`;
    const find = async () => {
      if (!this.#counts.has(key) && isWanted())
        this.#counts.set(key, await ask(this.index, "counts", { file, stream }));
    };
    if (!this.#counts.has(key)) await this.later(find);
    return this.#counts.get(key);
  }

  /**
   * What a lane's thread does between its turn at `index` and the next, or null if it is only
   * waiting for its turn.
   * @param {Lane} lane
   * @param {number} index
   */
  waitAfter(lane, index) {
    const [turn, { pause, calls }] = [lane.turns[index], this.overview.turns];
    return pause[turn] ? (this.waits.get(turn)?.what ?? calls[pause[turn]]) : null;
  }
}
