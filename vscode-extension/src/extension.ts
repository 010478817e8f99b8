import * as vscode from "vscode";
import { Connection } from "./connection";
import { runDoctor } from "./setup";
import { StatusItem } from "./status";

let connection: Connection | undefined;

export function activate(context: vscode.ExtensionContext): void {
  const output = vscode.window.createOutputChannel("Cuq", { log: true });
  const status = new StatusItem();
  const server = new Connection(context.extensionUri, output, status);
  connection = server;
  context.subscriptions.push(
    output,
    status,
    vscode.commands.registerCommand("cuq.restart", () => server.restart()),
    vscode.commands.registerCommand("cuq.showOutput", () => output.show(true)),
    vscode.commands.registerCommand("cuq.doctor", runDoctor),
    vscode.workspace.onDidChangeConfiguration((change) => {
      if (change.affectsConfiguration("cuq.serverPath")) {
        void server.restart();
      }
    }),
  );
  void server.restart();
}

export function deactivate(): Promise<void> | undefined {
  return connection?.stop();
}
