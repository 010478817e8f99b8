// The server's additions to LSP. docs/editors.md describes them.

import * as vscode from "vscode";
import type { Location } from "vscode-languageclient/node";

/** The argument of the server's commands. */
export interface Target {
  uri?: string;
  kernel?: string;
  line?: number;
  finding?: number | null;
  check?: string;
}

export interface Witness {
  kernel: string;
  finding: number | null;
  html: string;
  style: string;
  /** For each finding, where each of its steps is now. */
  places: (Location | null)[][];
}

/** Worst first. Only a proof gets a tick. */
export const STATES = {
  violation: { label: "with a violation", icon: "error", colour: "errorForeground" },
  edited: { label: "edited", icon: "edit", colour: "descriptionForeground" },
  checking: { label: "being checked", icon: "sync~spin", colour: "descriptionForeground" },
  unknown: { label: "not checked", icon: "question", colour: "editorWarning.foreground" },
  bounded: { label: "bounded", icon: "search", colour: "editorInfo.foreground" },
  partial: { label: "proved in part", icon: "color-mode", colour: "editorInfo.foreground" },
  passed: { label: "passed", icon: "circle-large-outline", colour: "charts.green" },
  proved: { label: "proved", icon: "verified-filled", colour: "charts.green" },
};
export type KernelState = keyof typeof STATES;

export interface Status {
  busy: boolean;
  workspace: boolean;
  states: Partial<Record<KernelState, number>>;
  problems: string[];
}

export interface KernelList {
  workspace: boolean;
  waiting: number;
  problems: { message: string; uri: string }[];
  kernels: Kernel[];
}

export interface Kernel {
  name: string;
  state: KernelState;
  summary: string;
  target: Target;
  location: Location;
  findings: { code: string; severity: string; message: string; location: Location; hasWitness: boolean }[];
  checks: {
    name: string;
    state: KernelState;
    detail: string;
    location: Location | null;
    hasTheorem: boolean;
  }[];
  needs: string[];
  assumptions: { text: string; reason: string; location: Location | null }[];
}

export function selectionOf({ range: { start, end } }: Location): vscode.Range {
  return new vscode.Range(start.line, start.character, end.line, end.character);
}
