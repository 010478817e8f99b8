// Helping with what is not installed. Nothing is installed until the user has seen the command.

import * as vscode from "vscode";
import { findServer } from "./locate";

const INSTALL_SERVER = "pipx install .";

export async function offerServer(problem: string): Promise<void> {
  const [install, configure] = ["Install from a Checkout…", "Set the Path"];
  const message = `Cuq: ${problem} To install it, run "${INSTALL_SERVER}" in a checkout of Cuq.`;
  const choice = await vscode.window.showErrorMessage(message, install, configure);
  if (choice === configure) {
    await vscode.commands.executeCommand("workbench.action.openSettings", "cuq.serverPath");
  } else if (choice === install) {
    const options = { canSelectFolders: true, canSelectFiles: false, title: "Where is the checkout of Cuq?" };
    const [checkout] = (await vscode.window.showOpenDialog(options)) ?? [];
    if (checkout) {
      await propose(INSTALL_SERVER, checkout);
    }
  }
}

export async function reportMissingTool(message: string, command: string): Promise<void> {
  const [install, diagnose] = ["Install…", "Diagnose"];
  const choice = await vscode.window.showWarningMessage(message, install, diagnose);
  if (choice === install) {
    await propose(command);
  } else if (choice === diagnose) {
    await runDoctor();
  }
}

export async function runDoctor(): Promise<void> {
  const search = findServer();
  if ("missing" in search) {
    return offerServer(search.missing);
  }
  const execution = new vscode.ProcessExecution(search.path, ["doctor"]);
  const task = new vscode.Task({ type: "process" }, vscode.TaskScope.Workspace, "doctor", "Cuq", execution);
  await vscode.tasks.executeTask(task);
}

/** Types the command into a new terminal, and leaves pressing Enter to the user. */
async function propose(command: string, cwd?: vscode.Uri): Promise<void> {
  const terminal = vscode.window.createTerminal({ name: "Cuq", cwd });
  terminal.show();
  terminal.sendText(command, false);
  const restart = "Restart Server";
  const message = "Cuq: press Enter in the terminal, and restart the server once the command has finished.";
  if (await vscode.window.showInformationMessage(message, restart)) {
    await vscode.commands.executeCommand("cuq.restart");
  }
}
