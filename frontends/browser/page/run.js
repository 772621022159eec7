// One recording: what is known of it so far, and where the page stands in it.

import { ask } from "./api.js";
import { Axis } from "./axis.js";
import { TaskLane, sortIntoLanes } from "./lanes.js";
import { aroundDifference, baseName, withShortPaths } from "./words.js";

/** @import { Lane } from "./lanes.js" */
/** @import { Listing } from "./listing.js" */
/** @import { Placement } from "./prints.js" */

export class Run {
  /** @type {Stop | null} */
  current = null;
  /** @type {Blocker[]} Who waits for whom there. */
  blockers = [];
  /** @type {Partial<Record<Query["kind"], Listing>>} */
  listings = {};
  /** @type {Note | null} What the move that led there has found. */
  note = null;
  /** @type {Placement[]} One for each print point. */
  placements = [];
  /** @type {TaskLane[]} */
  tasks = [];
  /** @type {Lane[]} From top to bottom. */
  rows = [];
  /** @type {Mark[]} */
  cancellations = [];
  /** @type {Set<string>} The moments of the hits that differ from the other run's. */
  unequal = new Set();
  /** @type {Mark[]} */
  panics = [];
  axis = new Axis();
  /** @type {Stretch[]} */
  #overheads = [];
  isAnnotated = false;
  /** @type {Promise<Run | null>} The other run, if it is of the same build. */
  twin = Promise.resolve(null);
  /** @type {Promise<unknown>} */
  #background = Promise.resolve();
  /** @type {Map<string, Promise<string>>} */
  #sources = new Map();
  /** @type {Map<string, Record<number, number>>} */
  #counts = new Map();
  /** @type {Map<string, Promise<Counterpart | null>>} */
  #counterparts = new Map();

  /**
   * @param {number} index
   * @param {Overview[]} all
   */
  constructor(index, all) {
    const overview = all[index];
    const bases = all.map((it) => baseName(it.name));
    const names = new Set(bases).size === all.length ? bases : all.map((it) => it.name);
    this.name = names[index];
    this.nameParts = aroundDifference(this.name, names[1 - index] ?? "");
    this.index = index;
    this.overview = overview;
    this.outcome = overview.outcome;
    this.hasFailed = overview.outcome === "fail";
    this.hasSources = overview.outcome !== "cut" || overview.files.length > 0;
    /** Those of the user's. */
    this.files = this.hasSources ? overview.files : (all[1 - index]?.files ?? []);
    this.lanes = sortIntoLanes(overview);
    this.arrange([]);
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
    const polls = this.tasks.flatMap((lane) => lane.starts.concat(lane.ends));
    const knots = isToScale ? [] : this.overview.turns.start.concat(this.#overheads.flat(), panics, polls);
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
  }

  async findTasks() {
    const { lanes, cancellations } = await this.later(() => ask(this.index, "tasks", {}));
    this.tasks = lanes.map((life) => new TaskLane(life, this.overview.end));
    const byNumber = new Map(this.tasks.map((lane) => [`${lane.stream} ${lane.task}`, lane]));
    for (const [task, mark] of cancellations) {
      mark.text = withShortPaths(mark.text);
      const thread = this.lanes.get(mark.thread);
      (byNumber.get(`${thread?.stream} ${task}`) ?? thread)?.mark(mark);
    }
    this.cancellations = cancellations.map(([, mark]) => mark);
    this.isAnnotated = true;
  }

  /**
   * Puts the lanes in order. Those of a process stay together, its tasks after its threads.
   * @param {number[]} leading The threads that come before all that.
   */
  arrange(leading) {
    const processes = Map.groupBy([...this.lanes.values(), ...this.tasks], (lane) => lane.stream);
    const all = [...processes.values()].flat();
    const leads = (/** @type {Lane} */ lane) => leading.includes(lane.thread);
    this.rows = [...all.filter(leads), ...all.filter((lane) => !leads(lane))];
    this.rows.forEach((lane, row) => (lane.row = row));
  }

  /** The task that the selected thread is polling. */
  get task() {
    const { current } = this;
    return current ? this.tasks.findLast((lane) => lane.isAt(current)) : undefined;
  }

  /**
   * Where the lines of one of its files are in the other run's build.
   * @param {string} file
   */
  counterpart(file) {
    const find = async () => {
      if (!(await this.twin)) return ask(this.index, "counterpart", { file });
      const lines = (await this.source(file)).split("\n").map((_, index) => index + 1);
      return { file, lines, edited: [] };
    };
    const found = this.#counterparts.get(file) ?? find().catch(() => null);
    this.#counterparts.set(file, found);
    return found;
  }

  /**
   * A trace that is cut short has no sources of its own.
   * @param {string} file
   * @returns {Promise<string>}
   */
  source(file) {
    const read = async () => {
      if (this.hasSources) return ask(this.index, "source", { file });
      const twin = await this.twin;
      if (!twin?.hasSources) throw new Error("This trace was cut short before its sources were added to it.");
      return twin.source(file);
    };
    /** @type {Promise<string>} */
    const source = this.#sources.get(file) ?? read();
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
   * What a lane's thread or task does between its turn at `index` and the next, or null if it is only
   * waiting for its turn.
   * @param {Lane} lane
   * @param {number} index
   */
  waitAfter(lane, index) {
    const [turn, known, { pause, calls }] = [lane.turns[index], lane.waits.get(index), this.overview.turns];
    if (lane instanceof TaskLane) return known?.what ?? "";
    return pause[turn] ? (known?.what ?? calls[pause[turn]]) : null;
  }

  /** @param {[lane: Lane, index: number][]} turns Those after which the reason for a wait is wanted. */
  async findWaits(turns) {
    /** @type {(own: [Lane, number][], waits: Waiting[]) => void} */
    const keep = (own, waits) => own.forEach(([lane, index], at) => lane.waits.set(index, waits[at]));
    const ofThreads = turns.filter(([lane]) => !(lane instanceof TaskLane));
    if (ofThreads.length > 0)
      keep(ofThreads, await ask(this.index, "waits", { turns: ofThreads.map(([lane, index]) => lane.turns[index]) }));
    const polls = turns.flatMap(([lane, index]) => (lane instanceof TaskLane ? [[lane.stream, lane.task, index]] : []));
    const ofTasks = turns.filter(([lane]) => lane instanceof TaskLane);
    if (polls.length > 0) keep(ofTasks, await ask(this.index, "taskWaits", { polls }));
  }
}
