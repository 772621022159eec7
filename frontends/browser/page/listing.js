// A list of moments that the server fills. The page holds the time of every row, to mark the
// timeline, and the text of only those that it has shown.

import { ask, messageOf, pause } from "./api.js";
import { withoutTerminalAdvice } from "./words.js";

const PAGE = 200;
const MOST_PAGES = 50;

/**
 * The rows of one series on one thread.
 * @typedef {{series: number, times: Time[], rows: number[]}} Dots
 */

export class Listing {
  /** @type {Status} */
  status = { count: 0, isDone: false, progress: 0, notes: [] };
  /** @type {Map<number, Dots[]>} By thread. */
  dots = new Map();
  /** @type {Map<number, Promise<Row[]>>} */
  #pages = new Map();
  #isForgotten = false;
  #id;
  #run;

  /**
   * @param {number} run
   * @param {Query} query
   * @param {() => void} changed
   */
  constructor(run, query, changed) {
    this.query = query;
    this.#run = run;
    this.#id = ask(run, "list", { query });
    this.#follow(changed).catch((error) => {
      this.status = { ...this.status, isDone: true, notes: [messageOf(error)] };
      changed();
    });
  }

  /** @param {() => void} changed */
  async #follow(changed) {
    const id = await this.#id;
    for (let wait = 10; !this.status.isDone && !this.#isForgotten; wait = Math.min(2 * wait, 200)) {
      await pause(wait);
      const status = await ask(this.#run, "status", { id });
      let { count } = this.status;
      // That page was not full when it was fetched.
      const partial = Math.floor(count / PAGE);
      while (count < status.count) count = this.#absorb(await ask(this.#run, "dots", { id, from: count }), count);
      if (count > this.status.count) this.#pages.delete(partial);
      this.status = { ...status, count, notes: status.notes.map(withoutTerminalAdvice) };
      changed();
    }
  }

  /**
   * @param {Float64Array} numbers
   * @param {number} row
   */
  #absorb(numbers, row) {
    for (let index = 0; index < numbers.length; index += 2) {
      const [thread, series] = [Math.floor(numbers[index + 1] / 256), numbers[index + 1] % 256];
      let own = this.dots.get(thread);
      if (!own) this.dots.set(thread, (own = []));
      const dots = (own[series] ??= { series, times: [], rows: [] });
      dots.times.push(numbers[index]);
      dots.rows.push(row++);
    }
    return row;
  }

  /**
   * @param {number} index
   * @returns {Promise<Row | undefined>}
   */
  async row(index) {
    const number = Math.floor(index / PAGE);
    let page = this.#pages.get(number);
    if (!page) {
      if (this.#pages.size >= MOST_PAGES) this.#pages.clear();
      page = this.#id.then((id) => ask(this.#run, "rows", { id, from: number * PAGE, count: PAGE }));
      this.#pages.set(number, page);
      page.catch(() => this.#pages.delete(number));
    }
    return (await page)[index % PAGE];
  }

  /**
   * A row's text, however long it is.
   * @param {number} index
   */
  async text(index) {
    return ask(this.#run, "text", { id: await this.#id, index });
  }

  /** @param {string} moment */
  async seek(moment) {
    return ask(this.#run, "seek", { id: await this.#id, moment });
  }

  async stop() {
    await ask(this.#run, "stop", { id: await this.#id });
  }

  forget() {
    this.#isForgotten = true;
    // If the server has gone, so has the list.
    this.#id.then((id) => ask(this.#run, "forget", { id })).catch(() => {});
  }
}
