// Opens the page in Chromium for one scenario, and names the things that scenarios do there.
//
// A scenario is run as `node scenarios/NAME.js CHROMIUM URL FACTS`, where FACTS is JSON.

import assert from "node:assert/strict";
import { chromium } from "playwright-core";

/** @import { Locator, Page } from "playwright-core" */

const FLAGS = [
  "--disable-gpu",
  "--disable-quic",
  "--no-first-run",
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-sync",
];

/** Only a hang takes this long. */
const PATIENCE = 90_000;

/**
 * Fails if the page throws or complains at any point.
 * @param {(view: View, facts: any) => Promise<void>} scenario
 */
export async function play(scenario) {
  const [executablePath, url, facts] = process.argv.slice(2);
  const browser = await chromium.launch({ executablePath, args: FLAGS });
  try {
    const page = await browser.newPage({ viewport: { width: 1400, height: 900 } });
    page.setDefaultTimeout(PATIENCE);
    /** @type {string[]} */
    const complaints = [];
    page.on("pageerror", (error) => complaints.push(String(error.stack)));
    page.on("console", (message) => message.type() === "error" && complaints.push(message.text()));
    page.on("request", (request) => request.url().startsWith(url) || complaints.push(`fetched ${request.url()}`));
    const view = new View(page);
    await page.goto(url);
    await view.settle();
    await scenario(view, JSON.parse(facts));
    assert.deepEqual(complaints, []);
  } finally {
    await browser.close();
  }
}

export class View {
  /** @param {Page} page */
  constructor(page) {
    this.page = page;
    this.rows = page.locator(".console .row");
    this.news = page.locator(".news");
  }

  /** Waits until no move is under way, and no panel is waiting for its answer. */
  async settle() {
    await this.page.locator("body[aria-busy=false]:not(:has([aria-busy=true]))").waitFor();
  }

  /** @param {Locator} target */
  async click(target) {
    await target.click();
    await this.settle();
  }

  /** @param {string | RegExp} name The start of a button's label. */
  button(name) {
    return this.page.getByRole("button", { name: typeof name === "string" ? new RegExp(`^${name}`) : name });
  }

  /** @param {number} number */
  line(number) {
    return this.page.locator(`.line[data-line="${number}"]`);
  }

  async presentLine() {
    return Number(await this.page.locator(".line.present").getAttribute("data-line"));
  }

  moment() {
    return this.page.getByLabel("Moment").inputValue();
  }

  /** @param {string} name */
  variable(name) {
    return this.page.getByRole("treeitem").filter({ has: this.page.locator(".name").getByText(name, { exact: true }) });
  }

  /** @param {string} name */
  valueOf(name) {
    return this.variable(name).locator(".summary").innerText();
  }

  /**
   * Presses one of the buttons that a variable shows under the pointer.
   * @param {string} name
   * @param {RegExp} label
   */
  async ask(name, label) {
    await this.variable(name).hover();
    await this.click(this.variable(name).getByRole("button", { name: label }));
  }

  /**
   * Puts a print point on a line.
   * @param {number} line
   * @param {string} [format] Left out, it is the one that the page suggests.
   */
  async print(line, format) {
    await this.line(line).locator(".number").first().click();
    if (format) await this.page.getByLabel("Format", { exact: true }).fill(format);
    await this.button(/^Print$/).click();
    await this.page.locator(".editor").waitFor({ state: "detached" });
    await this.settle();
  }

  /**
   * Clicks on a lane of the timeline.
   * @param {number} row
   * @param {number} part How far along, from 0 to 1.
   */
  async clickLane(row, part) {
    const [label, canvas] = [this.page.locator(".chart .label").nth(row), this.page.locator("canvas").first()];
    const [{ y, height }, { x, width }] = [await boxOf(label), await boxOf(canvas)];
    const before = this.page.url();
    await this.page.mouse.click(x + part * width, y + height / 2);
    await this.page.waitForURL((url) => url.href !== before);
    await this.settle();
  }
}

/** @param {Locator} locator */
export async function boxOf(locator) {
  return (await locator.boundingBox()) ?? assert.fail(`${locator} is not on show`);
}
