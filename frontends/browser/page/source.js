// The source: the present line, how often each line ran, and the print points.

import { coalesced, messageOf } from "./api.js";
import { fill, h, isSelecting, prose, span, tool } from "./dom.js";
import { colored, highlight } from "./highlight.js";
import { explainLine } from "./keys.js";
import { news } from "./notice.js";
import { printEditor } from "./print-editor.js";
import { brief, count, functionName, printColor, shortPath } from "./words.js";

/** @import { App } from "./app.js" */
/** @import { Run } from "./run.js" */
/** @import { Token } from "./highlight.js" */

/** The browser lays out only those blocks of lines that are in sight. */
const BLOCK = 100;

export class SourcePanel {
  #app;
  /** @type {HTMLSelectElement} */
  #picker = h("select", { "aria-label": "Source file", change: () => this.#open(this.#picker.value) });
  #function = span("dim function");
  #body = h("div", { class: "body code", click: (/** @type {MouseEvent} */ event) => this.#clicked(event) });
  #file = "";
  /** The run and the file whose lines are in the panel. */
  #shown = "";
  /** @type {Token[][]} */
  #tokens = [];
  /** @type {HTMLElement[]} */
  #lines = [];
  /** @type {Element[]} What the last move added to the lines. */
  #extras = [];
  /** @type {HTMLElement | null} */
  #editor = null;
  /** The file and the processes whose counts are in the gutter. */
  #counted = "";

  /** @param {App} app */
  constructor(app) {
    this.#app = app;
    const head = h(
      "div",
      { class: "head" },
      this.#picker,
      this.#function,
      span("hint", "Click a line to print from it"),
      tool("Why did this line run? (W)", () => explainLine(app), "Why this line?"),
    );
    fill(this.#body, prose("empty", "Replaying…"));
    this.element = h("section", { class: "panel source", "aria-label": "Source" }, head, this.#body);
    app.on(["current"], () => this.#open(app.run.place?.file ?? ""));
    // On a narrow screen, the panel may have been scrolled away from. The page opens on the cause, above it.
    app.on(["current"], () => {
      if (this.#shown) this.element.scrollIntoView({ block: "nearest" });
    });
    app.on(["points", "lanes", "slice"], () => this.#annotate());
  }

  /** @param {string} file */
  #open(file) {
    this.#file = file;
    this.#refresh();
  }

  #refresh = coalesced(
    async () => {
      const [file, { run }] = [this.#file, this.#app];
      if (this.#shown !== `${run.index} ${file}` || !file) {
        try {
          if (!file) throw new Error("There is no source for this code. Step either way to come to some.");
          const text = await run.source(file);
          if (!text) throw new Error("This file had changed since the build, so the trace does not hold its text.");
          this.#list(text);
        } catch (error) {
          [this.#lines, this.#tokens] = [[], []];
          fill(this.#body, prose("empty", messageOf(error)));
        }
        [this.#shown, this.#counted] = [`${run.index} ${file}`, ""];
        const [{ files }, { folder }] = [run, run.overview];
        const option = (/** @type {string} */ path) =>
          h("option", { value: path, selected: path === file }, shortPath(path, folder) || "No source");
        fill(this.#picker, ...[...new Set([...files.toSorted(), file])].map(option));
      }
      const place = run.place?.file === file ? run.place : undefined;
      fill(this.#function, place && functionName(place));
      this.#annotate();
      this.#scrollTo(this.#lines[(place?.line ?? 1) - 1]);
      if (run.files.includes(file)) this.#count();
    },
    () => this.#body,
  );

  /** @param {string} text */
  #list(text) {
    const { runs } = this.#app;
    this.#tokens = highlight(text);
    this.#lines = this.#tokens.map((tokens, index) => {
      const counts = runs.map(({ outcome }) => span(`count ${runs.length === 1 ? "" : outcome}`));
      return h(
        "div",
        { class: "line", "data-line": index + 1 },
        ...counts,
        span("number", String(index + 1)),
        span("text", ...colored(tokens)),
      );
    });
    const blocks = [];
    for (let first = 0; first < this.#lines.length; first += BLOCK) {
      const lines = this.#lines.slice(first, first + BLOCK);
      blocks.push(h("div", { class: "block", "--lines": lines.length }, ...lines));
    }
    fill(this.#body, ...blocks);
  }

  /** Marks the present line, its callers, the print points and the steps of `why`. */
  #annotate() {
    const { run, why, slice } = this.#app;
    for (const extra of this.#extras.splice(0)) extra.remove();
    for (const line of this.#body.querySelectorAll(".present, .caller, .printed"))
      line.classList.remove("present", "caller", "printed");
    const lineOf = (/** @type {Pick<Place, "file" | "line">} */ { file, line }) =>
      file === this.#file && line ? this.#lines[line - 1] : undefined;

    if (why?.run === run.index) {
      slice.forEach((step, index) => {
        const badge = h("span", { class: "badge", title: `Step ${index + 1} of why` }, String(index + 1));
        lineOf(step)?.append(badge);
        this.#extras.push(badge);
      });
    }
    run.placements.forEach(({ point }, series) => {
      if (!point) return;
      const line = lineOf(point);
      const tag = span("tag", point.format, point.condition && span("dim", ` if ${point.condition}`));
      line?.classList.add("printed");
      line?.style.setProperty("--color", `var(${printColor(series)})`);
      line?.append(tag);
      this.#extras.push(tag);
    });
    run.current?.frames.forEach((frame) => lineOf(frame)?.classList.add("caller"));
    const [present, note] = [run.place && lineOf(run.place), news(this.#app)];
    present?.classList.add("present");
    if (!note) return;
    if (present) present.after(note);
    else if (this.#lines.length === 0) this.#body.prepend(note);
    this.#extras.push(note);
  }

  /**
   * Leaves the text still for as long as the line is well in sight.
   * @param {HTMLElement | undefined} line
   */
  #scrollTo(line) {
    if (!line) return;
    const [{ top }, body] = [line.getBoundingClientRect(), this.#body.getBoundingClientRect()];
    const offset = (top - body.top) / body.height;
    const note = line.nextElementSibling?.closest(".news")?.clientHeight ?? 0;
    if (offset < 0.05 || offset + note / body.height > 0.75) this.#body.scrollTop += (offset - 0.35) * body.height;
  }

  async #count() {
    const [file, { runs, run }] = [this.#file, this.#app];
    const stream = run.current?.stream ?? 1;
    const key = `${run.index} ${stream} ${file}`;
    if (this.#counted === key) return;
    this.#counted = key;
    const isWanted = () => this.#counted === key;
    // The other run may be of another build, in which the lines have moved. One that is not there has no count.
    const countsIn = async (/** @type {Run} */ other) => {
      if (other === run) return run.counts(file, stream, isWanted);
      const there = other.overview.processes.some((it) => it.process === stream) && (await run.counterpart(file));
      const counts = there && (await other.counts(there.file, stream, isWanted));
      if (!there || !counts) return undefined;
      return Object.fromEntries(there.lines.map((line, index) => [index + 1, line ? (counts[line] ?? 0) : NaN]));
    };
    const all = await Promise.all(runs.map(countsIn));
    if (!isWanted()) return;
    const most = all.flatMap((counts) => Object.values(counts ?? {})).reduce((a, b) => Math.max(a, b || 0), 1);
    this.#lines.forEach((line, index) => {
      const hits = all.map((counts) => counts?.[index + 1] ?? 0);
      line.classList.toggle("unequal", all.every(Boolean) && !hits.includes(NaN) && new Set(hits).size > 1);
      hits.forEach((number, column) => {
        const cell = /** @type {HTMLElement} */ (line.children[column]);
        cell.textContent = all[column] && hits.some(Boolean) && !Number.isNaN(number) ? brief(number) : "";
        cell.title = cell.textContent && `${count(number, "hit")} in ${runs[column].name}`;
        cell.style.setProperty("--heat", String(Math.log1p(number || 0) / Math.log1p(Math.max(most, 20))));
      });
    });
  }

  /** @param {MouseEvent} event */
  #clicked({ target }) {
    const line = target instanceof Element ? target.closest(".line") : null;
    if (!(line instanceof HTMLElement) || isSelecting()) return;
    const wasOpen = line.nextElementSibling === this.#editor;
    this.#editor?.remove();
    if (wasOpen && this.#editor) return;
    const number = Number(line.dataset.line);
    this.#editor = printEditor(this.#app, this.#file, number, this.#tokens[number - 1]);
    line.after(this.#editor);
    this.#editor.scrollIntoView({ block: "nearest" });
    this.#editor.querySelector("input")?.focus({ preventScroll: true });
  }
}
