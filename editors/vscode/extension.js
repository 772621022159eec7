// Tells VS Code how to start the adapter, and adds two commands. All else is in `reprise dap`.

const vscode = require("vscode");

/**
 * The test that a text ends within, or at the head of.
 * @param {string} text
 */
function lastTest(text) {
  const functions = [...text.matchAll(/((?:^[ \t]*(?:#\[.*|\/\/.*)\r?\n)*)^[\w \t()]*\bfn (\w+)/gm)];
  const [, attributes, name] = functions.at(-1) ?? [];
  return /#\[[\w:]*test\b/.test(attributes ?? "") ? name : undefined;
}

/** Records the test at the cursor, or else all of them, and opens what failed on its cause. */
function findCause() {
  const { document, selection } = vscode.window.activeTextEditor ?? {};
  const name = selection && lastTest(document?.getText(new vscode.Range(0, 0, selection.active.line + 1, 0)) ?? "");
  const folder =
    (document && vscode.workspace.getWorkspaceFolder(document.uri)) ?? vscode.workspace.workspaceFolders?.[0];
  return vscode.debug.startDebugging(folder, {
    type: "reprise",
    request: "launch",
    name: name ?? "The tests",
    test: ["--workspace", ...(name ? [name] : [])],
    internalConsoleOptions: "openOnSessionStart",
  });
}

/** @param {{container?: {variablesReference?: number}, variable: {name: string}}} row Of the variables. */
async function why({ container, variable }) {
  const query = { variablesReference: container?.variablesReference, name: variable.name };
  await vscode.commands.executeCommand("workbench.panel.repl.view.focus");
  await vscode.debug.activeDebugSession?.customRequest("why", query);
}

/** @param {vscode.ExtensionContext} context */
exports.activate = (context) => {
  context.subscriptions.push(
    vscode.commands.registerCommand("reprise.findCause", findCause),
    vscode.commands.registerCommand("reprise.why", why),
    vscode.debug.registerDebugAdapterDescriptorFactory("reprise", {
      createDebugAdapterDescriptor({ workspaceFolder }) {
        const path = vscode.workspace.getConfiguration("reprise", workspaceFolder).get("path", "reprise");
        return new vscode.DebugAdapterExecutable(path, ["dap"], { cwd: workspaceFolder?.uri.fsPath });
      },
    }),
    vscode.debug.registerDebugConfigurationProvider("reprise", {
      // Without a launch.json, F5 comes with an empty configuration.
      resolveDebugConfiguration: (_, configuration) =>
        configuration.type ? configuration : { type: "reprise", request: "launch", name: "Replay the newest trace" },
    }),
  );
};
