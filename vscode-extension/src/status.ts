// The status bar item. It counts kernels, and stays hidden in a project that has none.

import * as vscode from "vscode";
import { type KernelState, STATES, type Status } from "./protocol";

export class StatusItem implements vscode.Disposable {
  private readonly item = vscode.window.createStatusBarItem("cuq", vscode.StatusBarAlignment.Left);

  constructor() {
    this.item.name = "Cuq";
  }

  show({ busy, workspace, states, problems }: Status): void {
    const present = (Object.keys(STATES) as KernelState[]).filter((state) => states[state]);
    const worst = present[0];
    if (!worst && !problems.length) {
      this.hide();
      return;
    }
    const counts = present.map((state) => {
      const noun = state !== worst ? "" : states[state] === 1 ? "kernel " : "kernels ";
      return `${states[state]} ${noun}${STATES[state].label}`;
    });
    const icon = busy ? "sync~spin" : worst && !problems.length ? STATES[worst].icon : "warning";
    const scope = workspace || !worst ? "" : " (opened files)";
    this.item.text = `$(${icon}) Cuq: ${counts.join(", ") || "not checked"}${scope}`;
    this.item.tooltip = [...problems, "Click to list the kernels."].join("\n");
    this.item.command = "cuq.kernels.focus";
    this.item.backgroundColor = undefined;
    this.item.show();
  }

  showStopped(reason: string): void {
    this.item.text = "$(debug-disconnect) Cuq: not running";
    this.item.tooltip = `${reason} Click to restart.`;
    this.item.command = "cuq.restart";
    this.item.backgroundColor = new vscode.ThemeColor("statusBarItem.warningBackground");
    this.item.show();
  }

  hide(): void {
    this.item.hide();
  }

  dispose(): void {
    this.item.dispose();
  }
}
