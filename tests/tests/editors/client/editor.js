// An editor's side of a session, on the client that VS Code's authors test their own adapters with.

import { once } from "node:events";
import { readFileSync } from "node:fs";
import { DebugClient } from "@vscode/debugadapter-testsupport";

/** @import { DebugProtocol as Dap } from "@vscode/debugprotocol" */

/**
 * What the Rust side has prepared.
 * @typedef {object} Setting
 * @property {string} reprise The binary under test.
 * @property {string} program A fixture's binary.
 * @property {string} source Its source.
 * @property {string} trace A recording of it.
 * @property {string} printed What it printed then.
 */

export class Editor extends DebugClient {
  /** The thread of the last stop, and the innermost frame there that has a source. */
  threadId = 0;
  /** @type {Dap.StackFrame} */
  frame = { id: 0, name: "", line: 0, column: 0 };
  /** @type {Dap.OutputEvent["body"][]} */
  outputs = [];

  /** @param {Setting} setting */
  constructor(setting) {
    super(setting.reprise, "dap", "reprise", undefined, true);
    this.setting = setting;
    this.text = readFileSync(setting.source, "utf8");
    this.on("output", (event) => this.outputs.push(event.body));
  }

  /** The line that a comment marks. @param {string} marker */
  line(marker) {
    return this.text.split("\n").findIndex((line) => line.endsWith(`// @${marker}`)) + 1;
  }

  /** Launches, up to where breakpoints are set. @param {Record<string, unknown>} launch */
  async open(launch = { trace: this.setting.trace }) {
    await this.initializeRequest({ adapterID: "reprise", pathFormat: "path", supportsProgressReporting: true });
    await Promise.all([once(this, "initialized"), this.launchRequest(launch)]);
  }

  /** @param {Dap.SourceBreakpoint[]} breakpoints @param {Dap.Source} source */
  async breakAt(breakpoints, source = { path: this.setting.source }) {
    return (await this.setBreakpointsRequest({ source, breakpoints })).body.breakpoints;
  }

  /**
   * Sends a request that leads to a stop, and looks at the stack there.
   * @param {string} command @param {object} more
   * @returns {Promise<Dap.StoppedEvent["body"]>}
   */
  async go(command, more = {}) {
    const request = () => this.send(command, { threadId: this.threadId, ...more });
    const [[{ body }]] = await Promise.all([once(this, "stopped"), request()]);
    this.threadId = body.threadId;
    const { stackFrames } = (await this.stackTraceRequest({ threadId: this.threadId })).body;
    this.frame = stackFrames.find((it) => it.source && it.presentationHint === "normal") ?? stackFrames[0];
    return body;
  }

  /** @param {string} expression @param {string} context */
  async evaluate(expression, context = "hover") {
    return (await this.evaluateRequest({ expression, context, frameId: this.frame.id })).body;
  }

  /** @param {string} expression */
  async value(expression) {
    return (await this.evaluate(expression)).result;
  }

  /** @param {number} variablesReference @param {Partial<Dap.VariablesArguments>} page */
  async children(variablesReference, page = {}) {
    return (await this.variablesRequest({ variablesReference, ...page })).body.variables;
  }

  async locals() {
    const { scopes } = (await this.scopesRequest({ frameId: this.frame.id })).body;
    return byName(await this.children(scopes[0].variablesReference));
  }

  /** @param {string} category */
  printedAs(category) {
    const chosen = this.outputs.filter((it) => it.category === category);
    return chosen.map((it) => it.output).join("");
  }
}

/** @param {Dap.Variable[]} variables */
export function byName(variables) {
  return Object.fromEntries(variables.map((it) => [it.name, it]));
}

/** The lines that the ledger printed. @param {string} printed */
export function deposits(printed) {
  const rows = printed.trimEnd().split("\n");
  return rows
    .map((row) => row.split(" "))
    .map(([worker, amount, before, after]) => ({ worker, amount, before, after }));
}
