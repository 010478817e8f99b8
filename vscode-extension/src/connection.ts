// The language client, and what the extension adds to the server's commands and messages.

import * as vscode from "vscode";
import {
  ExecuteCommandRequest,
  LanguageClient,
  type LanguageClientOptions,
  State,
  type StaticFeature,
} from "vscode-languageclient/node";
import { findServer } from "./locate";
import { type Target, type Witness, WitnessPanel } from "./panel";
import { offerServer, reportMissingTool } from "./setup";
import type { Status, StatusItem } from "./status";

const SHOW_WITNESS = "cuq.showWitness";

/** Asks for the server's additions to the protocol. */
const extensionCapability: StaticFeature = {
  fillClientCapabilities(capabilities) {
    capabilities.experimental = {
      ...capabilities.experimental,
      cuqStatus: true,
      cuqPanel: true,
      cuqMissingTool: true,
    };
  },
  initialize() {},
  getState: () => ({ kind: "static" }),
  clear() {},
};

export class Connection {
  private client: LanguageClient | undefined;
  private restarts = Promise.resolve();
  private readonly panel: WitnessPanel;

  constructor(
    root: vscode.Uri,
    private readonly output: vscode.LogOutputChannel,
    private readonly status: StatusItem,
  ) {
    this.panel = new WitnessPanel(root, (target) => this.witness(target));
  }

  /** Restarts queue up, so that two servers never run at once. */
  restart(): Promise<void> {
    this.restarts = this.restarts.then(() => this.stop()).then(() => this.start());
    return this.restarts;
  }

  async stop(): Promise<void> {
    const client = this.client;
    this.client = undefined;
    await client?.dispose().catch((error) => this.output.warn(`The server did not stop in time: ${error}`));
  }

  private async start(): Promise<void> {
    const search = findServer();
    if ("missing" in search) {
      this.status.showStopped(search.missing);
      void offerServer(search.missing);
      return;
    }
    this.output.info(`Starting ${search.path}`);
    const client = new LanguageClient(
      "cuq",
      "Cuq",
      { command: search.path, args: ["--stdio"] },
      this.options(),
    );
    this.client = client;
    client.registerFeature(extensionCapability);
    this.listen(client);
    // The client reports a failed start itself.
    await client.start().catch(() => this.status.showStopped(`${search.path} did not start.`));
  }

  private options(): LanguageClientOptions {
    return {
      documentSelector: [{ scheme: "file", language: "rust" }],
      outputChannel: this.output,
      initializationOptions: () => vscode.workspace.getConfiguration("cuq"),
      synchronize: { configurationSection: "cuq" },
      middleware: {
        executeCommand: (command, given, next) => {
          const target: Target = given[0] ?? targetAtCursor();
          return command === SHOW_WITNESS ? this.panel.show(target) : next(command, [target]);
        },
      },
    };
  }

  private listen(client: LanguageClient): void {
    client.onDidChangeState(({ newState }) => {
      void vscode.commands.executeCommand("setContext", "cuq.running", newState === State.Running);
      if (newState === State.Stopped) {
        this.status.showStopped("The server has stopped.");
      } else {
        this.status.hide();
      }
    });
    client.onNotification("cuq/status", (status: Status) => {
      this.status.show(status);
      if (!status.busy) {
        void this.panel.refresh();
      }
    });
    client.onNotification("cuq/missingTool", (tool: { message: string; command: string }) => {
      void reportMissingTool(tool.message, tool.command);
    });
  }

  private async witness(target: Target): Promise<Witness | null> {
    const request = { command: SHOW_WITNESS, arguments: [target] };
    return (await this.client?.sendRequest(ExecuteCommandRequest.type, request)) ?? null;
  }
}

function targetAtCursor(): Target {
  const editor = vscode.window.activeTextEditor;
  return editor ? { uri: editor.document.uri.toString(), line: editor.selection.active.line } : {};
}
