// Helping with what is not installed. Nothing is installed until the user has seen the command.

import * as vscode from "vscode";
import { expandPath, findServer, type Missing, settingOf } from "./locate";

const INSTALL_SERVER = "pipx install .";

export async function offerServer({ problem, isSetting }: Missing): Promise<void> {
  const [install, configure, clear] = ["Install from a Checkout…", "Set the Path", "Clear the Setting"];
  const advice = isSetting ? "" : ` To install it, run "${INSTALL_SERVER}" in a checkout of Cuq.`;
  // VS Code turns `[text](address)` in a message into a link, which can run a command.
  const message = `Cuq: ${problem}${advice}`.replaceAll("](", "] (");
  const choice = await vscode.window.showErrorMessage(message, configure, isSetting ? clear : install);
  if (choice === configure) {
    await askForServerPath();
  } else if (choice === clear) {
    await saveServerPath("");
  } else if (choice === install) {
    const options = { canSelectFolders: true, canSelectFiles: false, title: "Where is the checkout of Cuq?" };
    const [checkout] = (await vscode.window.showOpenDialog(options)) ?? [];
    if (checkout) {
      await propose(INSTALL_SERVER, checkout);
    }
  }
}

/** The settings editor hides this setting from the tab that it opens on in a remote window. */
export async function askForServerPath(): Promise<void> {
  const path = await vscode.window.showInputBox({
    title: "The path of cuq-lsp",
    prompt: "Leave it empty to try the workspace's .venv, then PATH.",
    value: settingOf("serverPath"),
    ignoreFocusOut: true,
  });
  if (path !== undefined) {
    await saveServerPath(path.trim());
  }
}

/** Where the value in force was set, since a narrower scope would hide the new one. */
async function saveServerPath(path: string): Promise<void> {
  const settings = vscode.workspace.getConfiguration("cuq");
  const isGlobal = settings.inspect("serverPath")?.workspaceValue === undefined;
  await settings.update("serverPath", path || undefined, isGlobal);
  await vscode.commands.executeCommand("cuq.restart");
}

export async function reportMissingTool(message: string, command: string): Promise<void> {
  const [install, diagnose] = ["Install…", "Diagnose"];
  const choice = await vscode.window.showWarningMessage(message, install, diagnose);
  if (choice === install) {
    await propose(command);
  } else if (choice === diagnose) {
    await runInTerminal("doctor");
  }
}

/** With the Coq that the server uses. `setup` asks before it installs anything. */
export async function runInTerminal(command: "doctor" | "setup"): Promise<void> {
  const search = await findServer();
  if ("problem" in search) {
    return offerServer(search);
  }
  const coq = expandPath(settingOf("coqPath"));
  const execution = new vscode.ProcessExecution(search.path, [command], {
    env: coq ? { CUQ_COQC: coq } : {},
  });
  const task = new vscode.Task({ type: "process" }, vscode.TaskScope.Workspace, command, "Cuq", execution);
  task.presentationOptions = { focus: command === "setup" };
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
