// The witness picture. The server draws it; this shows it and follows clicks back to the source.

import { randomUUID } from "node:crypto";
import * as vscode from "vscode";
import { selectionOf, type Target, type Witness } from "./protocol";

const ZOOM_BUTTONS = `<nav aria-label="Zoom">
  <button data-zoom="-1" aria-label="Zoom out">−</button>
  <button data-zoom="0" aria-label="Reset zoom"></button>
  <button data-zoom="1" aria-label="Zoom in">+</button>
</nav>`;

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
      void vscode.window.showInformationMessage(
        "Cuq: put the cursor in a checked kernel, or on one of its findings.",
      );
      return;
    }
    this.target = { ...target, kernel: witness.kernel, finding: witness.finding };
    this.panel ??= this.create();
    this.panel.title = `Witness: ${witness.kernel}`;
    this.render(witness.html, witness.style);
    this.panel.reveal(undefined, true);
  }

  /** After any change, so that the panel never shows a verdict that no longer holds. */
  async refresh(isRunning: boolean): Promise<void> {
    if (this.panel) {
      const witness = await this.fetch(this.target);
      const absence = isRunning ? "This kernel is not being checked." : "The server is not running.";
      this.render(witness?.html ?? `<p>${absence}</p>`, witness?.style ?? "");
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
    const { webview } = this.panel;
    const media = (name: string) => webview.asWebviewUri(vscode.Uri.joinPath(this.root, "media", name));
    const nonce = randomUUID();
    const policy = `default-src 'none'; style-src 'nonce-${nonce}'; script-src 'nonce-${nonce}'`;
    webview.html = `<!doctype html>
      <html lang="en">
        <head>
          <meta charset="utf-8">
          <meta http-equiv="Content-Security-Policy" content="${policy}">
          <style nonce="${nonce}">${style}</style>
          <link nonce="${nonce}" rel="stylesheet" href="${media("panel.css")}">
        </head>
        <body>
          ${ZOOM_BUTTONS}<main>${html}</main>
          <script nonce="${nonce}" src="${media("panel.js")}"></script>
        </body>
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
    const open = vscode.window.visibleTextEditors.find((each) => each.document.uri.fsPath === uri.fsPath);
    await vscode.window.showTextDocument(uri, {
      viewColumn: open?.viewColumn ?? vscode.ViewColumn.One,
      selection: selectionOf(place),
    });
  }
}
