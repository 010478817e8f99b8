// The status bar item. It stays hidden in a project that has no kernels.

import * as vscode from "vscode";

/** The server's `cuq/status` notification. */
export interface Status {
  busy: boolean;
  verdicts: Record<string, number>;
  problems: string[];
}

/** Worst first: the item takes the icon of the first verdict that any kernel has. */
const VERDICTS = [
  { name: "violation", icon: "error", label: "violation" },
  { name: "unknown", icon: "question", label: "not checked" },
  { name: "bounded", icon: "check", label: "bounded" },
  { name: "passed", icon: "check", label: "passed" },
  { name: "proved", icon: "verified-filled", label: "proved" },
];

function count(kernels: number, label: string): string {
  return `${kernels} ${label === "violation" && kernels > 1 ? "violations" : label}`;
}

export class StatusItem implements vscode.Disposable {
  private readonly item = vscode.window.createStatusBarItem("cuq", vscode.StatusBarAlignment.Left);

  constructor() {
    this.item.name = "Cuq";
  }

  show({ busy, verdicts, problems }: Status): void {
    const present = VERDICTS.filter(({ name }) => verdicts[name]);
    if (!present.length && !problems.length) {
      this.hide();
      return;
    }
    const counts = present.map(({ name, label }) => count(verdicts[name] ?? 0, label)).join(", ");
    const icon = busy ? "sync~spin" : problems.length ? "warning" : present[0]?.icon;
    this.item.text = `$(${icon}) Cuq: ${counts || "not checked"}`;
    this.item.tooltip = problems.join("\n") || "The verdicts of the kernels that Cuq has seen";
    this.item.command = problems.length ? "cuq.showOutput" : "workbench.actions.view.problems";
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
