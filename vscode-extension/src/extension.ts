import * as vscode from "vscode";
import { Connection } from "./connection";
import { openExample, save, showPage } from "./documents";
import { askForServerPath, runInTerminal } from "./setup";
import { StatusItem } from "./status";

let connection: Connection | undefined;

/** It ends once the server has registered its commands, since one of them may be what activated us. */
export function activate(context: vscode.ExtensionContext): Promise<void> {
  const output = vscode.window.createOutputChannel("Cuq", { log: true });
  const status = new StatusItem();
  const server = new Connection(context.extensionUri, output, status);
  connection = server;
  const commands = {
    "cuq.restart": () => server.restart(),
    "cuq.showOutput": () => output.show(true),
    "cuq.doctor": () => runInTerminal("doctor"),
    "cuq.setup": () => runInTerminal("setup"),
    "cuq.setServerPath": askForServerPath,
    "cuq.openExample": () => openExample(context.extensionUri),
    "cuq.showPage": showPage,
    "cuq.save": save,
  };
  context.subscriptions.push(
    output,
    status,
    server,
    ...Object.entries(commands).map(([name, run]) => vscode.commands.registerCommand(name, run)),
    vscode.workspace.onDidChangeConfiguration(
      (change) => change.affectsConfiguration("cuq") && server.reconfigure(),
    ),
  );
  return server.restart();
}

export function deactivate(): Promise<void> | undefined {
  return connection?.stop();
}
