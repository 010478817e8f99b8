// Finding the `cuq-lsp` program.

import { accessSync, constants, statSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, join, resolve } from "node:path";
import * as vscode from "vscode";

const WINDOWS = process.platform === "win32";
const PROGRAM = WINDOWS ? "cuq-lsp.exe" : "cuq-lsp";

export type Search = { path: string } | { missing: string };

/** The setting, else a workspace folder's `.venv`, else PATH, else where pipx and uv put programs. */
export function findServer(): Search {
  const workspaces = (vscode.workspace.workspaceFolders ?? []).map((folder) => folder.uri.fsPath);
  const searchPath = (process.env.PATH ?? "").split(delimiter).filter(Boolean);
  const setting = vscode.workspace.getConfiguration("cuq").get("serverPath", "").trim();
  if (setting) {
    const named = setting.replace(/^~(?=[/\\])/, homedir());
    const path = [...workspaces, ...searchPath].map((folder) => resolve(folder, named)).find(isProgram);
    return path
      ? { path }
      : { missing: `The setting cuq.serverPath names ${setting}, which is not a program.` };
  }
  const environments = workspaces.map((folder) => join(folder, ".venv", WINDOWS ? "Scripts" : "bin"));
  const folders = [...environments, ...searchPath, join(homedir(), ".local", "bin")];
  const path = folders.map((folder) => join(folder, PROGRAM)).find(isProgram);
  return path ? { path } : { missing: "cuq-lsp was not found in the workspace's .venv or on PATH." };
}

function isProgram(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}
