// Loads the VS Code extension into a stand-in for the editor, whose debug session is a real one.

import Module, { createRequire } from "node:module";

/** @import { Editor } from "./editor.js" */

/**
 * @param {Editor} editor
 * @param {string} text That of the file which is open, up to the end of the cursor's line.
 * @param {object} launch What a launch needs here besides.
 * @returns {Record<string, (...values: unknown[]) => Promise<unknown>>} Its commands.
 */
export function activate(editor, text, launch) {
  /** @type {ReturnType<typeof activate>} */
  const commands = {};
  const nothing = () => {};
  const vscode = {
    Range: Object,
    commands: {
      registerCommand: (/** @type {string} */ name, /** @type {any} */ run) => (commands[name] = run),
      executeCommand: nothing,
    },
    window: { activeTextEditor: { document: { getText: () => text }, selection: { active: { line: 0 } } } },
    workspace: { getWorkspaceFolder: nothing },
    debug: {
      activeDebugSession: editor,
      startDebugging: (/** @type {unknown} */ _, /** @type {object} */ own) => editor.open({ ...own, ...launch }),
      registerDebugAdapterDescriptorFactory: nothing,
      registerDebugConfigurationProvider: nothing,
    },
  };
  const { require } = Module.prototype;
  Object.assign(Module.prototype, {
    require(/** @type {string} */ name) {
      return name === "vscode" ? vscode : require.call(this, name);
    },
  });
  createRequire(import.meta.url)("../../../../editors/vscode/extension.js").activate({ subscriptions: [] });
  return commands;
}
