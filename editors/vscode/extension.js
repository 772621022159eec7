// Tells VS Code how to start the adapter. All else is in `reprise dap`.

const vscode = require("vscode");

/** @param {vscode.ExtensionContext} context */
exports.activate = (context) => {
  context.subscriptions.push(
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
