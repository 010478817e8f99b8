// The witness picture. The server draws it; this shows it and follows clicks back to the source.

import { randomUUID } from "node:crypto";
import * as vscode from "vscode";
import type { Location } from "vscode-languageclient/node";

/** The argument of the server's commands. */
export interface Target {
  uri?: string;
  kernel?: string;
  line?: number;
}

export interface Witness {
  kernel: string;
  html: string;
  style: string;
  /** For each finding, where each of its steps is now. */
  places: (Location | null)[][];
}

interface Click {
  finding: number;
  step: number;
}

export class WitnessPanel {
  private panel: vscode.WebviewPanel | undefined;
  private target: Target = {};
  private shown = "";

  constructor(
    private readonly root: vscode.Uri,
    private readonly fetch: (target: Target) => Promise<Witness | null>,
  ) {}

  async show(target: Target): Promise<void> {
    const witness = await this.fetch(target);
    if (!witness) {
      void vscode.window.showInformationMessage("Cuq: there is no checked kernel here.");
      return;
    }
    this.target = { ...target, kernel: witness.kernel };
    this.panel ??= this.create();
    this.panel.title = `Witness: ${witness.kernel}`;
    this.render(witness.html, witness.style);
    this.panel.reveal(undefined, true);
  }

  /** After a check, so that the panel never shows a race that has been fixed. */
  async refresh(): Promise<void> {
    if (this.panel) {
      const witness = await this.fetch(this.target);
      this.render(witness?.html ?? "<p>This kernel is no longer being checked.</p>", witness?.style ?? "");
    }
  }

  private create(): vscode.WebviewPanel {
    const where = { viewColumn: vscode.ViewColumn.Beside, preserveFocus: true };
    const options = { enableScripts: true, localResourceRoots: [vscode.Uri.joinPath(this.root, "media")] };
    const panel = vscode.window.createWebviewPanel("cuq.witness", "Witness", where, options);
    panel.webview.onDidReceiveMessage((click: Click) => this.jump(click));
    panel.onDidDispose(() => {
      this.panel = undefined;
      this.shown = "";
    });
    return panel;
  }

  private render(html: string, style: string): void {
    if (!this.panel || html === this.shown) {
      return;
    }
    this.shown = html;
    const script = this.panel.webview.asWebviewUri(vscode.Uri.joinPath(this.root, "media", "panel.js"));
    const nonce = randomUUID();
    const policy = `default-src 'none'; style-src 'nonce-${nonce}'; script-src 'nonce-${nonce}'`;
    this.panel.webview.html = `<!doctype html>
      <html lang="en">
        <head>
          <meta charset="utf-8">
          <meta http-equiv="Content-Security-Policy" content="${policy}">
          <style nonce="${nonce}">${style}</style>
        </head>
        <body>${html}<script nonce="${nonce}" src="${script}"></script></body>
      </html>`;
  }

  /** Asks the server again, because the line may have moved since the picture was drawn. */
  private async jump({ finding, step }: Click): Promise<void> {
    const place = (await this.fetch(this.target))?.places[finding]?.[step];
    if (!place) {
      vscode.window.setStatusBarMessage("Cuq: that step has no line in the current text.", 3000);
      return;
    }
    const uri = vscode.Uri.parse(place.uri);
    const { start, end } = place.range;
    const open = vscode.window.visibleTextEditors.find((each) => each.document.uri.fsPath === uri.fsPath);
    await vscode.window.showTextDocument(uri, {
      viewColumn: open?.viewColumn ?? vscode.ViewColumn.One,
      selection: new vscode.Range(start.line, start.character, end.line, end.character),
    });
  }
}
