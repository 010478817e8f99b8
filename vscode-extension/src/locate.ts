// Finding the `cuq-lsp` program, and reading the settings that are paths.

import { execFile } from "node:child_process";
import { accessSync, constants, statSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, join, resolve } from "node:path";
import { promisify } from "node:util";
import * as vscode from "vscode";

const WINDOWS = process.platform === "win32";
const PROGRAM = WINDOWS ? "cuq-lsp.exe" : "cuq-lsp";
const SCRIPTS = WINDOWS ? "Scripts" : "bin";
const VERSION_PATIENCE = 30_000;

export interface Missing {
  problem: string;
  /** Whether `cuq.serverPath` is to blame, so that no installation would help. */
  isSetting: boolean;
}
export type Search = { path: string } | Missing;

/** The setting, else a workspace folder's `.venv`, else PATH, else where pipx and uv put programs. */
export async function findServer(setting = settingOf("serverPath")): Promise<Search> {
  const workspaces = (vscode.workspace.workspaceFolders ?? []).map((folder) => folder.uri.fsPath);
  const searchPath = (process.env.PATH ?? "").split(delimiter).filter(Boolean);
  const named = expandPath(setting);
  if (named) {
    const places = [...workspaces, ...searchPath].map((folder) => resolve(folder, named));
    const path = places.flatMap((at) => [at, join(at, PROGRAM), join(at, SCRIPTS, PROGRAM)]).find(isProgram);
    if (path && (await isServer(path))) {
      return { path };
    }
    const fault = path ? "does not run as cuq-lsp" : "is not a program";
    return { problem: `The setting cuq.serverPath names ${named}, which ${fault}.`, isSetting: true };
  }
  const environments = workspaces.map((folder) => join(folder, ".venv", SCRIPTS));
  const folders = [...environments, ...searchPath, join(homedir(), ".local", "bin")];
  const path = folders.map((folder) => join(folder, PROGRAM)).find(isProgram);
  const problem = "cuq-lsp was not found in the workspace's .venv or on PATH.";
  return path ? { path } : { problem, isSetting: false };
}

export function settingOf(key: "serverPath" | "coqPath"): string {
  return vscode.workspace.getConfiguration("cuq").get(key) ?? "";
}

/** VS Code expands no variable in a setting. One that is not known stays, and shows in the message. */
export function expandPath(setting: string): string {
  const folders = vscode.workspace.workspaceFolders ?? [];
  const values: Record<string, (name?: string) => string | undefined> = {
    workspaceFolder: (name) => folders.find((each) => !name || each.name === name)?.uri.fsPath,
    userHome: homedir,
    env: (name) => process.env[name ?? ""],
  };
  return setting
    .trim()
    .replace(/^(["'])(.*)\1$/, "$2")
    .replace(/^~(?=[/\\])/, homedir)
    .replace(/\$\{(\w+)(?::([^}]*))?\}/g, (whole, kind, name) => values[kind]?.(name) ?? whole);
}

function isProgram(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

/** Any other program would be started again and again, with a stack trace each time. */
async function isServer(path: string): Promise<boolean> {
  const answer = await promisify(execFile)(path, ["--version"], { timeout: VERSION_PATIENCE }).catch(
    () => null,
  );
  return answer?.stdout.startsWith("cuq-lsp ") ?? false;
}
