// The Kernels view: every known kernel, worst first, with its findings, checks, needs and assumptions.

import * as vscode from "vscode";
import type { Location } from "vscode-languageclient/node";
import { type Kernel, type KernelList, type KernelState, STATES, selectionOf, type Target } from "./protocol";

const SEVERITY_ICONS: Record<string, vscode.ThemeIcon> = {
  error: new vscode.ThemeIcon("error", new vscode.ThemeColor("errorForeground")),
  warning: new vscode.ThemeIcon("warning", new vscode.ThemeColor("editorWarning.foreground")),
};

/** A row's buttons pass the row itself to their command. */
export class Row extends vscode.TreeItem {
  children: Row[] = [];
  target: Target = {};

  constructor(label: string, description: string, icon: vscode.ThemeIcon, location?: Location | null) {
    super(label);
    this.description = description;
    this.tooltip = description ? `${label}: ${description}` : label;
    this.iconPath = icon;
    if (location) {
      const where = [vscode.Uri.parse(location.uri), { selection: selectionOf(location) }];
      this.command = { command: "vscode.open", title: "Go to the Source", arguments: where };
    }
  }

  offer(target: Target, buttons: { witness?: boolean; theorem?: boolean }): this {
    this.target = target;
    this.contextValue = `${buttons.witness ? "witness" : ""} ${buttons.theorem ? "theorem" : ""}`;
    return this;
  }
}

export class KernelsView implements vscode.TreeDataProvider<Row>, vscode.Disposable {
  private readonly changed = new vscode.EventEmitter<void>();
  readonly onDidChangeTreeData = this.changed.event;
  private readonly view = vscode.window.createTreeView("cuq.kernels", { treeDataProvider: this });

  constructor(private readonly fetch: () => Promise<KernelList | null>) {}

  /** VS Code asks for the rows again once the view is visible. */
  refresh(): void {
    this.changed.fire();
  }

  async getChildren(parent?: Row): Promise<Row[]> {
    if (parent) {
      return parent.children;
    }
    const list = await this.fetch();
    this.view.message = list ? coverage(list) : undefined;
    const problems = (list?.problems ?? []).map(({ message, uri }) => {
      const start = { line: 0, character: 0 };
      return new Row(message, "", new vscode.ThemeIcon("warning"), { uri, range: { start, end: start } });
    });
    const seen = new Map<string, number>();
    const kernels = (list?.kernels ?? []).map((kernel) => {
      // An id keeps a row open while it moves. Several crates may share one file.
      const key = `${kernel.location.uri} ${kernel.name}`;
      seen.set(key, (seen.get(key) ?? 0) + 1);
      return Object.assign(kernelRow(kernel), { id: `${key} ${seen.get(key)}` });
    });
    return [...problems, ...kernels];
  }

  getTreeItem(row: Row): Row {
    return row;
  }

  dispose(): void {
    this.view.dispose();
    this.changed.dispose();
  }
}

function coverage({ workspace, waiting, kernels, problems }: KernelList): string | undefined {
  if (waiting) {
    return `${waiting} ${waiting === 1 ? "crate is" : "crates are"} still to be checked.`;
  }
  if (kernels.length || problems.length) {
    return workspace ? undefined : "Only the files that you opened. Check Workspace adds the rest.";
  }
  return workspace ? "There is no kernel in this workspace." : undefined;
}

function kernelRow(kernel: Kernel): Row {
  const { target, location } = kernel;
  const file = vscode.workspace.asRelativePath(vscode.Uri.parse(location.uri));
  const place = `${file}:${location.range.start.line + 1}`;
  const row = new Row(
    kernel.name,
    `${STATES[kernel.state].label} · ${place}`,
    iconOf(kernel.state),
    location,
  );
  row.tooltip = `${kernel.summary}\n${place}`;
  row.collapsibleState = vscode.TreeItemCollapsibleState.Collapsed;
  row.children = [
    ...kernel.findings.map(({ code, severity, message, location, hasWitness }, finding) =>
      new Row(code, message, SEVERITY_ICONS[severity] ?? new vscode.ThemeIcon("info"), location).offer(
        { ...target, finding },
        { witness: hasWitness },
      ),
    ),
    ...kernel.checks.map(({ name, state, detail, location, hasTheorem }) =>
      new Row(`${name} ${state}`, detail, iconOf(state), location).offer(
        { ...target, check: name },
        { theorem: hasTheorem },
      ),
    ),
    ...kernel.needs.map((need) => new Row(`needs ${need}`, "", new vscode.ThemeIcon("symbol-ruler"))),
    ...kernel.assumptions.map(
      ({ text, reason, location }) =>
        new Row(`assumes ${text}`, reason, new vscode.ThemeIcon("pin"), location),
    ),
  ];
  return row.offer(target, {
    witness: kernel.findings.some((finding) => finding.hasWitness),
    theorem: kernel.checks.some((check) => check.hasTheorem),
  });
}

function iconOf(state: KernelState): vscode.ThemeIcon {
  return new vscode.ThemeIcon(STATES[state].icon, new vscode.ThemeColor(STATES[state].colour));
}
