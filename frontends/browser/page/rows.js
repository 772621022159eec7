// A listing on screen. Only the rows in sight exist as elements.

import { coalesced, messageOf } from "./api.js";
import { fill, h, icon, isSelecting, prose, span, tool } from "./dom.js";
import { showWhole } from "./reader.js";
import { threadChip } from "./stack.js";
import { exact, printColor, whereabouts } from "./words.js";

/** @import { App } from "./app.js" */
/** @import { Listing } from "./listing.js" */
/** @import { Run } from "./run.js" */

/** As `--row` in the style sheet. */
const ROW = 22;
/** Browsers allow no element much taller. Past this, a pixel of the scroll bar is more than one of the list. */
const TALLEST = 8_000_000;
/** A longer text may not fit its row, and can be opened. */
const SHORT = 40;

export class Rows {
  #app;
  #run;
  /** @type {Listing | undefined} */
  #listing;
  #spacer = h("div");
  #window = h("div", { class: "window" });
  /** Where the present moment is among the rows. */
  #now = { before: 0, at: 0 };
  #sought = "";
  /** @type {Map<number, HTMLElement>} Rows are kept while in sight, or a redraw would swallow a click. */
  #elements = new Map();

  /**
   * @param {App} app
   * @param {Run} run
   */
  constructor(app, run) {
    this.#app = app;
    this.#run = run;
    this.element = h("div", { class: "body rows", role: "list", scroll: this.#draw }, fill(this.#spacer, this.#window));
    new ResizeObserver(this.#draw).observe(this.element);
    app.on(["listing", "tab", "current"], this.#update);
  }

  /** How many pixels of the list each pixel of scrolling moves. */
  get #stretch() {
    const [whole, { clientHeight }] = [(this.#listing?.status.count ?? 0) * ROW, this.element];
    return whole > TALLEST ? (whole - clientHeight) / (TALLEST - clientHeight) : 1;
  }

  #update = coalesced(
    async () => {
      const { listings, current } = this.#run;
      const listing = listings[this.#app.tab];
      if (listing !== this.#listing) {
        [this.#listing, this.#sought, this.element.scrollTop] = [listing, "", 0];
        this.#elements.clear();
      }
      this.#spacer.style.height = `${Math.min((listing?.status.count ?? 0) * ROW, TALLEST)}px`;
      if (listing && current && listing.status.count > 0) {
        // A list that has been replaced meanwhile is unknown to the server.
        this.#now = await listing.seek(current.moment).catch(() => this.#now);
        if (this.#sought !== current.moment) this.#reveal(this.#now.before);
        this.#sought = current.moment;
      }
      this.#draw();
    },
    () => this.element,
  );

  /** @param {number} index */
  #reveal(index) {
    const { scrollTop, clientHeight } = this.element;
    const offset = index * ROW - scrollTop * this.#stretch;
    if (offset < 0 || offset > clientHeight - ROW)
      this.element.scrollTop = (index * ROW - clientHeight / 2) / this.#stretch;
  }

  #draw = coalesced(
    async () => {
      const [listing, { scrollTop, clientHeight }] = [this.#listing, this.element];
      const top = scrollTop * this.#stretch;
      const first = Math.floor(top / ROW);
      const end = Math.min(Math.ceil((top + clientHeight) / ROW), listing?.status.count ?? 0);
      const indices = Array.from({ length: Math.max(0, end - first) }, (_, index) => first + index);
      const rows = await Promise.all(indices.map((index) => listing?.row(index))).catch(messageOf);
      if (listing !== this.#listing) return;
      if (typeof rows === "string") {
        fill(this.#window, prose("empty error", rows)).style.transform = `translateY(${scrollTop}px)`;
        return;
      }

      const { before, at } = this.#now;
      const elements = new Map();
      indices.forEach((index, offset) => {
        const row = rows[offset];
        if (!row || !listing) return;
        const element = this.#elements.get(index) ?? this.#row(row, index, listing);
        element.classList.toggle("present", index >= before && index < before + at);
        element.classList.toggle("next", index === before && at === 0);
        element.classList.toggle("unequal", listing.query.kind === "prints" && this.#run.unequal.has(row.moment));
        elements.set(index, element);
      });
      if (
        [...elements.values()].some((it, offset) => it !== this.#window.children[offset]) ||
        elements.size < this.#window.childElementCount
      ) {
        fill(this.#window, ...elements.values());
      }
      this.#elements = elements;
      this.#window.style.transform = `translateY(${scrollTop - (top - first * ROW)}px)`;
      this.#window.style.setProperty("--digits", String(exact(listing?.status.count ?? 0).length));
    },
    () => this.#window,
  );

  /**
   * @param {Row} row
   * @param {number} index
   * @param {Listing} listing
   */
  #row({ moment, thread, series, text }, index, listing) {
    const { query } = listing;
    const open = async () => {
      const whole = await listing.text(index);
      showWhole(`Row ${exact(index + 1)}`, query.kind === "output" ? withoutColors(whole) : whole);
    };
    const point = query.kind === "prints" && query.points[series];
    const className = query.kind === "output" && series ? "row stderr" : "row";
    const click = () => isSelecting() || this.#app.goto({ moment }, this.#run);
    return h(
      "div",
      { class: className, role: "listitem", title: text, click },
      span("number", exact(index + 1)),
      threadChip(thread),
      point &&
        h(
          "span",
          { class: "site", "--color": `var(${printColor(series)})` },
          query.points.length > 1 && whereabouts(point),
        ),
      span("text", query.kind === "output" ? withoutColors(text) : text.replace(/\n */g, " ")),
      (text.length > SHORT || text.includes("\n")) && tool("Read the whole row", open, icon("expand")),
    );
  }
}

/**
 * A program that wrote to a terminal has told it how to colour the text.
 * @param {string} text
 */
// oxlint-disable-next-line no-control-regex
const withoutColors = (text) => text.replace(/\x1b(?:\[[\d;?]*[A-Za-z]|\(B)/g, "");
