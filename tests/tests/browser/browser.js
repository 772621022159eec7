// Opens the page in a browser for one scenario, and names the things that scenarios do there.
//
// A scenario is run as `node scenarios/NAME.js BROWSER URL FACTS`, where FACTS is JSON. It reaches the
// server through a forwarded port with another number, as over `ssh -L`, unless it asks not to.

import assert from "node:assert/strict";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import playwright from "playwright-core";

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
 * @param {string} executablePath
 * @param {boolean} isDark
 */
function launchFirefox(executablePath, isDark) {
  // An unpatched Firefox speaks WebDriver BiDi. Playwright 1.55 asks nothing of that which Firefox 140 lacks.
  const firefoxUserPrefs = { "layout.css.prefers-color-scheme.content-override": isDark ? 0 : 1 };
  return playwright._bidiFirefox.launch({ executablePath, firefoxUserPrefs });
}

/**
 * In Firefox, Playwright's own scripts are under the page's policy, and need `eval`.
 * @param {Buffer} bytes Of a response, whose head comes in one piece.
 */
const allowingEval = (bytes) =>
  Buffer.from(bytes.toString("latin1").replace(/^(HTTP\/[^]*?script-src 'self')/, "$1 'unsafe-eval'"), "latin1");

/**
 * @param {URL} target
 * @param {(bytes: Buffer) => Buffer} change What to do to the responses.
 */
async function forward(target, change) {
  const tunnel = createServer({ allowHalfOpen: true }, (near) => {
    const far = connect({ host: target.hostname, port: Number(target.port), allowHalfOpen: true });
    near.pipe(far);
    far.on("data", (bytes) => near.write(change(bytes))).on("end", () => near.end());
    for (const end of [near, far]) end.unref().on("error", () => [near, far].forEach((it) => it.destroy()));
    tunnel.once("disconnect", () => near.destroy());
  });
  await once(tunnel.setMaxListeners(0).listen(0, "127.0.0.1").unref(), "listening");
  const { port } = /** @type {import("node:net").AddressInfo} */ (tunnel.address());
  return { url: `http://127.0.0.1:${port}${target.pathname}`, close: () => void tunnel.close().emit("disconnect") };
}

/**
 * Fails if the page throws or complains at any point.
 * @param {(view: View, facts: any) => Promise<void>} scenario
 */
export async function play(scenario, { isDirect = false } = {}) {
  const [executablePath, address, json] = process.argv.slice(2);
  const [facts, isFirefox] = [JSON.parse(json), executablePath.includes("firefox")];
  const tunnel = await forward(new URL(address), isFirefox ? allowingEval : (bytes) => bytes);
  const url = isDirect && !isFirefox ? address : tunnel.url;
  const browser = await (isFirefox
    ? launchFirefox(executablePath, facts.isDark)
    : playwright.chromium.launch({ executablePath, args: FLAGS }));
  try {
    const colorScheme = facts.isDark ? "dark" : "light";
    const page = await browser.newPage({ viewport: { width: 1400, height: 900 }, colorScheme });
    page.setDefaultTimeout(PATIENCE);
    /** @type {string[]} */
    const complaints = [];
    let isConnected = true;
    page.on("pageerror", (error) => complaints.push(String(error.stack)));
    page.on("console", (message) => isConnected && message.type() === "error" && complaints.push(message.text()));
    page.on("request", (request) => request.url().startsWith(url) || complaints.push(`fetched ${request.url()}`));
    const view = new View(page, () => {
      isConnected = false;
      tunnel.close();
    });
    await page.goto(url);
    await view.settle();
    await scenario(view, facts);
    assert.deepEqual(complaints, []);
  } finally {
    await browser.close();
  }
}

export class View {
  /**
   * @param {Page} page
   * @param {() => void} disconnect Makes the server unreachable.
   */
  constructor(page, disconnect) {
    this.page = page;
    this.disconnect = disconnect;
    this.steps = page.locator(".why-step");
    this.findings = page.locator(".finding");
    this.rows = page.locator(".console .row");
    this.news = page.locator(".news");
  }

  /** Waits until no move is under way, and no panel is waiting for its answer. */
  async settle() {
    await this.page.locator("body[aria-busy=false]:not(:has([aria-busy=true]))").waitFor();
  }

  /** @param {string} fragment What the user enters after the `#` of the address. */
  async enter(fragment) {
    await this.page.evaluate(
      (hash) =>
        new Promise((resolve) => {
          addEventListener("hashchange", () => resolve(null), { once: true });
          location.hash = hash;
        }),
      fragment,
    );
    await this.settle();
  }

  /**
   * Clicks at a point, and waits for the move that follows.
   * @param {number} x
   * @param {number} y
   */
  async clickAt(x, y) {
    const before = await this.page.evaluate(() => location.href);
    await this.page.mouse.click(x, y);
    await this.page.waitForFunction((before) => location.href !== before, before);
    await this.settle();
  }

  async reload() {
    await this.page.reload();
    await this.settle();
  }

  /** @param {string} key */
  async press(key) {
    await this.page.keyboard.press(key);
    await this.settle();
  }

  /** @param {string} expression */
  async watch(expression) {
    await this.page.getByLabel("Watch an expression").fill(expression);
    await this.press("Enter");
    await this.page.getByLabel("Watch an expression").blur();
  }

  /** @param {string} name A part of the name of a thread, a process or a task. */
  lane(name) {
    return this.page.locator(".chart .label", { hasText: name });
  }

  /**
   * @param {number} run
   * @param {string} label
   */
  pin(run, label) {
    const text = this.page.locator("text", { hasText: new RegExp(`^${label}$`) });
    return this.page.locator(`.pin[data-run="${run}"]`).filter({ has: text });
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
    await this.clickAt(x + part * width, y + height / 2);
  }
}

/** @param {Locator} locator */
export async function boxOf(locator) {
  return (await locator.boundingBox()) ?? assert.fail(`${locator} is not on show`);
}

/**
 * Whether a click in the middle of an element would reach it, without any scrolling.
 * @param {Locator} locator
 */
export function isInSight(locator) {
  return locator.evaluate((element) => {
    const { x, y, width, height } = element.getBoundingClientRect();
    return element.contains(document.elementFromPoint(x + width / 2, y + height / 2));
  });
}
