// The state of the page, and everything that changes it. The panels listen, and draw.

import { ask, coalesced, messageOf } from "./api.js";
import { readLink, writeLink } from "./link.js";
import { Listing } from "./listing.js";
import { place } from "./prints.js";
import { Run } from "./run.js";
import { withoutTerminalAdvice } from "./words.js";

/** @import { Visit } from "./link.js" */

/** @typedef {"current" | "blockers" | "points" | "watches" | "listing" | "tab" | "lanes" | "scale" | "finding" | "why" | "slice" | "explain" | "busy" | "toast"} Topic */

/** A key that is held down queues no more moves than this, so the page stops when it is let go. */
const MOST_QUEUED = 3;

export class App {
  /** @type {Point[]} */
  points = [];
  /** @type {string[]} */
  watches = [];
  /** @type {Query["kind"]} The list that the console shows. */
  tab = "output";
  /** @type {Finding | null} What is drawn over the timelines. */
  finding = null;
  /** @type {(Spot | null)[]} Where the runs part. */
  parting = [];
  /** @type {Why | null} What `why` is asked. */
  why = null;
  /** @type {WhyStep[]} The steps of its answer that are on show. */
  slice = [];
  /** @type {number | null} The time that the search for a chain of causes is given, once there is one. */
  seconds = null;
  /** @type {{text: string, isError: boolean} | null} */
  toast = null;
  isToScale = false;
  /** How many moves are under way or queued. */
  moves = 0;
  /** @type {Promise<unknown>} */
  #queue = Promise.resolve();
  #events = new EventTarget();

  /** @param {Overview[]} overviews */
  constructor(overviews) {
    this.runs = overviews.map((_, index) => new Run(index, overviews));
    /** The run whose source and variables are on show. */
    this.run = this.runs[this.runs.length - 1];
    this.rescale(false);
    if (this.runs.length === 1) return;
    const isOneBuild = ask(0, "isOneBuild", {});
    for (const run of this.runs) run.twin = isOneBuild.then((it) => (it ? this.runs[1 - run.index] : null));
  }

  /**
   * @param {Topic[]} topics
   * @param {() => unknown} listener
   */
  on(topics, listener) {
    for (const topic of topics) this.#events.addEventListener(topic, listener);
  }

  /** @param {Topic} topic */
  tell(topic) {
    this.#events.dispatchEvent(new Event(topic));
  }

  /**
   * @param {string} text
   * @param {boolean} isError
   */
  say(text, isError = false) {
    this.toast = text ? { text, isError } : null;
    this.tell("toast");
  }

  async start() {
    // Back undoes a move, and nothing else. An address that the user has entered has no state yet.
    addEventListener("popstate", ({ state }) => (state ? this.#land() : this.#follow()));
    addEventListener("pagehide", () =>
      this.runs.flatMap((run) => Object.values(run.listings)).forEach((it) => it.forget()),
    );
    await this.#follow();
    for (const run of this.runs) this.#list(run, { kind: "output" });
    // Each of these takes a replay, and the counts beside the source are missed first.
    const [file, stream] = [this.run.place?.file ?? "", this.run.current?.stream ?? 0];
    if (this.run.files.includes(file)) this.run.counts(file, stream, () => true);
    this.runs.forEach(async (run) => {
      await run.findLandmarks();
      run.rescale(this.isToScale);
      this.tell("lanes");
      await run.findTasks();
      run.rescale(this.isToScale);
      this.tell("lanes");
    });
  }

  /** Does as the address says. */
  async #follow() {
    const { points, watches, why, seconds } = readLink();
    this.watches = watches;
    const landing = this.#land();
    if (JSON.stringify(points) !== JSON.stringify(this.points)) this.#print(points);
    this.why = why && this.runs[why.run] ? why : this.#firstQuestion();
    this.seconds = seconds;
    this.tell("why");
    this.tell("explain");
    await landing;
  }

  /**
   * A run that has failed opens on its cause. Two runs open on their differences.
   * @returns {Why | null}
   */
  #firstQuestion() {
    return this.runs.length === 1 && this.run.hasFailed ? { run: 0, about: { kind: "failure" } } : null;
  }

  /** Goes to the moments of the address. Where it has none, a run opens at its failure or its first line. */
  #land() {
    const { ats, run: shown } = readLink();
    /** @type {Visit | null} */
    const visit = history.state;
    /** @param {Run} run */
    const land = async (run) => {
      const at = ats[run.index] ?? null;
      if (at && (await this.#go(run, at, { kind: "stay" }))) run.note = visit?.notes[run.index] ?? null;
      else if (!run.hasFailed || !(await this.#go(run, null, { kind: "failure" })))
        await this.#go(run, null, { kind: "start" });
    };
    return this.#enqueue(async () => {
      this.run = this.runs[shown ?? -1] ?? this.run;
      await Promise.all(this.runs.map(land));
      this.#arrive(false);
    });
  }

  /** @param {() => Promise<unknown>} job */
  #enqueue(job) {
    this.moves++;
    this.tell("busy");
    this.#queue = this.#queue
      .then(job)
      .catch((error) => this.say(messageOf(error), true))
      .finally(() => {
        this.moves--;
        this.tell("busy");
      });
    return this.#queue;
  }

  /**
   * @param {Run} run
   * @param {At | null} at
   * @param {Move} to
   * @returns {Promise<boolean>} Whether it got there.
   */
  async #go(run, at, to) {
    try {
      const current = await ask(run.index, "move", { at, to });
      const { news, moment, thread, frame } = current;
      if (moment !== run.current?.moment) [run.blockers, run.note] = [[], null];
      if (news?.kind === "remark") this.say(withoutTerminalAdvice(news.text));
      else if (news) run.note = { moment, thread, frame, news };
      run.current = current;
      run.axis.reveal(current.time);
      return true;
    } catch (error) {
      this.say(messageOf(error), true);
      return false;
    }
  }

  /** @param {boolean} isJump */
  #arrive(isJump) {
    this.tell("current");
    this.#save(isJump);
    this.#findBlockers();
  }

  /** @param {boolean} isJump */
  #save(isJump) {
    const { runs, run, points, watches, seconds } = this;
    if (!run.current) return;
    const why = JSON.stringify(this.why) === JSON.stringify(this.#firstQuestion()) ? null : this.why;
    const link = { ats: runs.map((it) => it.at), run: run.index, points, watches, why, seconds };
    writeLink(link, { notes: runs.map((it) => it.note) }, isJump);
  }

  /** Finding who holds a lock takes a search, so that is done only for a thread that waits. */
  #findBlockers = coalesced(async () => {
    const { run } = this;
    const [{ at, current }, lane] = [run, run.lanes.get(run.current?.thread ?? 0)];
    if (!at || !current || !lane || run.blockers.length > 0) return;
    const index = lane.latest(current.time);
    if (index < 0 || current.time + 1 < lane.ends[index] || run.waitAfter(lane, index) === null) return;
    const blockers = await run.later(() => ask(run.index, "blockers", { at }));
    if (run.current?.moment !== at.moment) return;
    run.blockers = blockers;
    this.tell("blockers");
  });

  /**
   * @param {Run} run
   * @param {() => Promise<[At | null, Move] | null> | [At | null, Move]} plan Called when its turn comes.
   * @param {boolean} isJump
   */
  #travel(run, plan, isJump) {
    if (this.moves > MOST_QUEUED && !isJump) return;
    return this.#enqueue(async () => {
      this.say("");
      const planned = await plan();
      if (!planned || !(await this.#go(run, ...planned))) return;
      this.run = run;
      this.#arrive(isJump);
    });
  }

  /**
   * @param {Move} to
   * @param {Run} run
   */
  move(to, run = this.run) {
    const isRelative = ["stay", "step", "next", "finish", "line", "origin"].includes(to.kind);
    return this.#travel(run, () => [isRelative ? run.at : null, to], !["step", "next"].includes(to.kind));
  }

  /**
   * @param {At} at
   * @param {Run} run
   */
  goto({ moment, thread, frame }, run = this.run) {
    return this.#travel(run, () => [{ moment, thread, frame }, { kind: "stay" }], moment !== run.current?.moment);
  }

  /**
   * Goes to the next row of the console, or the one before.
   * @param {boolean} back
   */
  hop(back) {
    const { run } = this;
    /** @returns {Promise<[At, Move] | null>} */
    const plan = async () => {
      const listing = run.listings[this.tab];
      const place = run.current && (await listing?.seek(run.current.moment));
      const index = place ? (back ? place.before - 1 : place.before + place.at) : -1;
      const row = index >= 0 ? await listing?.row(index) : null;
      if (!row) this.say(`The console has no ${back ? "earlier" : "later"} row`);
      return row ? [{ moment: row.moment }, { kind: "stay" }] : null;
    };
    return this.#travel(run, plan, false);
  }

  /** @param {Run} run */
  select(run) {
    this.run = run;
    this.#arrive(false);
  }

  /**
   * @param {Run} run
   * @param {Query} query
   */
  #list(run, query) {
    run.listings[query.kind]?.forget();
    run.listings[query.kind] = new Listing(run.index, query, () => this.tell("listing"));
    this.tell("listing");
  }

  /** @param {Query["kind"]} kind */
  unlist(kind) {
    for (const { listings } of this.runs) {
      listings[kind]?.forget();
      delete listings[kind];
    }
    if (this.tab === kind && kind === "history") this.showTab(this.points.length > 0 ? "prints" : "output");
    this.tell("listing");
  }

  /** @param {Point[]} points */
  #print(points) {
    this.points = points;
    return this.#enqueue(async () => {
      this.unlist("prints");
      for (const run of this.runs) {
        run.placements = await Promise.all(points.map((it) => place(it, this.runs[it.run] ?? run, run)));
        if (points.length > 0) this.#list(run, { kind: "prints", points: run.placements.map((it) => it.point) });
      }
      this.tell("points");
      this.showTab("prints");
    });
  }

  /**
   * The print point on a line of the source that is on show.
   * @param {string} file
   * @param {number} line
   * @returns {Point | undefined}
   */
  pointAt(file, line) {
    return this.points[this.run.placements.findIndex(({ point }) => point?.file === file && point.line === line)];
  }

  /**
   * @param {Point | undefined} old
   * @param {Point | null} point What takes its place.
   */
  replacePoint(old, point) {
    const index = old ? this.points.indexOf(old) : -1;
    const points = index < 0 ? [...this.points, point] : this.points.toSpliced(index, 1, ...(point ? [point] : []));
    this.#print(points.filter((it) => it !== null));
    this.#save(false);
  }

  /** @param {string} expression */
  showHistory(expression) {
    const { at } = this.run;
    if (at) this.#list(this.run, { kind: "history", at, expression });
    this.showTab("history");
  }

  /** @param {Query["kind"]} tab */
  showTab(tab) {
    this.tab = tab;
    this.tell("tab");
  }

  /** @param {string[]} watches */
  watch(watches) {
    this.watches = [...new Set(watches)];
    this.tell("watches");
    this.#save(false);
  }

  /**
   * Draws a finding, and brings it into sight.
   * @param {Finding | null} finding
   */
  showFinding(finding) {
    this.finding = finding;
    for (const run of this.runs) {
      const times = this.spotsIn(run).map((spot) => spot.time);
      if (times.length > 0) run.axis.focus(Math.min(...times), Math.max(...times));
    }
    this.tell("finding");
  }

  /**
   * Where the finding that is drawn lies in a run.
   * @param {Run} run
   */
  spotsIn(run) {
    return (this.finding?.steps ?? []).flatMap(({ spots }) => spots[run.index] ?? []);
  }

  /**
   * @param {Inquiry | null} about Null puts the last answer away.
   * @param {Run} run
   */
  askWhy(about, run = this.run) {
    this.why = about && { run: run.index, about };
    this.tell("why");
    this.#save(false);
  }

  /** @param {number | null} seconds */
  keepChain(seconds) {
    this.seconds = seconds;
    this.#save(false);
  }

  /** @param {boolean} isToScale */
  rescale(isToScale) {
    this.isToScale = isToScale;
    for (const run of this.runs) run.rescale(isToScale);
    this.tell("scale");
  }

  /** @param {number} factor 0 shows the whole run. */
  zoom(factor) {
    for (const { axis, current } of this.runs) {
      const x = axis.x(current?.time ?? 0);
      if (factor) axis.zoom(factor, x >= 0 && x <= axis.width ? x : axis.width / 2);
      else axis.fit();
    }
    this.tell("scale");
  }
}
