// Opening and saving the documents that the server points at.

import * as vscode from "vscode";
import type { ShowDocumentParams } from "vscode-languageclient/node";

const LINES_OF_COMMENT = 3;

/** In a tab of its own: a preview would take the place of the kernel's file. */
export async function showDocument({ uri, selection }: ShowDocumentParams): Promise<{ success: boolean }> {
  const line = selection?.start.line ?? 0;
  const options = { preview: false, selection: new vscode.Range(line, 0, line, 0) };
  const editor = await vscode.window.showTextDocument(vscode.Uri.parse(uri), options);
  const top = Math.max(line - LINES_OF_COMMENT, 0);
  editor.revealRange(new vscode.Range(top, 0, line, 0), vscode.TextEditorRevealType.InCenter);
  return { success: true };
}

/** A link to a Markdown file would open its source. */
export function linkToRenderedPage(diagnostic: vscode.Diagnostic): vscode.Diagnostic {
  if (typeof diagnostic.code === "object") {
    const query = encodeURIComponent(JSON.stringify([diagnostic.code.target.toString()]));
    diagnostic.code.target = vscode.Uri.from({ scheme: "command", path: "cuq.showPage", query });
  }
  return diagnostic;
}

export async function showPage(uri: string): Promise<void> {
  await vscode.commands.executeCommand("markdown.showPreviewToSide", vscode.Uri.parse(uri));
}

export async function save(...uris: string[]): Promise<void> {
  await Promise.all(uris.map((uri) => vscode.workspace.save(vscode.Uri.parse(uri))));
}

export async function openExample(root: vscode.Uri): Promise<void> {
  const bytes = await vscode.workspace.fs.readFile(
    vscode.Uri.joinPath(root, "media", "walkthrough", "race.md"),
  );
  const content = new TextDecoder().decode(bytes).match(/```rust\n(.*?)```/s)?.[1];
  await vscode.window.showTextDocument(
    await vscode.workspace.openTextDocument({ language: "rust", content }),
  );
}
