// The language client, and what the extension adds to the server's commands and messages.

import * as vscode from "vscode";
import {
  DidChangeConfigurationNotification,
  ExecuteCommandRequest,
  LanguageClient,
  type LanguageClientOptions,
  RevealOutputChannelOn,
  State,
  type StaticFeature,
} from "vscode-languageclient/node";
import { linkToRenderedPage, showDocument } from "./documents";
import { KernelsView, Row } from "./kernels";
import { expandPath, findServer, settingOf } from "./locate";
import { WitnessPanel } from "./panel";
import type { Status, Target } from "./protocol";
import { offerServer, reportMissingTool } from "./setup";
import type { StatusItem } from "./status";

const SHOW_WITNESS = "cuq.showWitness";
const CHECK_WORKSPACE = "cuq.checkWorkspace";
const PAUSE_BETWEEN_REFRESHES = 200;

/** Asks for the server's additions to the protocol. */
const extensionCapability: StaticFeature = {
  fillClientCapabilities(capabilities) {
    const additions = ["cuqStatus", "cuqPanel", "cuqMissingTool", "cuqKernels", "cuqCommands"];
    const wanted = Object.fromEntries(additions.map((name) => [name, true]));
    capabilities.experimental = { ...capabilities.experimental, ...wanted };
  },
  initialize() {},
  getState: () => ({ kind: "static" }),
  clear() {},
};

export class Connection implements vscode.Disposable {
  private client: LanguageClient | undefined;
  private restarts = Promise.resolve();
  private refreshing: NodeJS.Timeout | undefined;
  private hasComplained = false;
  private coversWorkspace = false;
  private startedWith: string | undefined;
  private readonly panel: WitnessPanel;
  private readonly kernels = new KernelsView(() => this.ask("cuq.listKernels", {}));

  constructor(
    root: vscode.Uri,
    private readonly output: vscode.LogOutputChannel,
    private readonly status: StatusItem,
  ) {
    this.panel = new WitnessPanel(root, (target) => this.ask(SHOW_WITNESS, target));
  }

  /** Restarts queue up, so that two servers never run at once. */
  restart(isAsked = true): Promise<void> {
    this.startedWith = settingOf("serverPath");
    this.restarts = this.restarts.then(() => this.stop()).then(() => this.start(isAsked));
    return this.restarts;
  }

  async reconfigure(): Promise<void> {
    if (settingOf("serverPath") !== this.startedWith) {
      await this.restart(false);
    } else if (this.client?.isRunning()) {
      await this.client.sendNotification(DidChangeConfigurationNotification.type, { settings: settings() });
    }
  }

  async stop(): Promise<void> {
    const client = this.client;
    this.client = undefined;
    await client?.dispose().catch((error) => this.output.warn(`The server did not stop in time: ${error}`));
  }

  dispose(): void {
    clearTimeout(this.refreshing);
    this.kernels.dispose();
  }

  private async start(isAsked: boolean): Promise<void> {
    const search = await findServer();
    if ("problem" in search) {
      this.output.warn(search.problem);
      this.status.showStopped(search.problem);
      // The settings editor saves a path at each pause in typing.
      if (isAsked || !this.hasComplained) {
        void offerServer(search);
      }
      this.hasComplained = true;
      return;
    }
    this.hasComplained = false;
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
      revealOutputChannelOn: RevealOutputChannelOn.Never,
      initializationOptions: settings,
      markdown: { isTrusted: { enabledCommands: [SHOW_WITNESS] } },
      middleware: {
        executeCommand: (command, [given], next) => {
          const target: Target = given instanceof Row ? given.target : (given ?? targetAtCursor());
          if (command === CHECK_WORKSPACE) {
            this.coversWorkspace = true;
            void vscode.commands.executeCommand("cuq.kernels.focus");
          }
          return command === SHOW_WITNESS ? this.panel.show(target) : next(command, [target]);
        },
        handleDiagnostics: (uri, diagnostics, next) => next(uri, diagnostics.map(linkToRenderedPage)),
        window: { showDocument },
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
      if (newState === State.Running && this.coversWorkspace) {
        // This event comes before the server has been told that the client is ready.
        void client.start().then(() => this.ask(CHECK_WORKSPACE, {}));
      }
      this.refreshSoon();
    });
    client.onNotification("cuq/status", (status: Status) => {
      this.status.show(status);
      this.refreshSoon();
    });
    client.onNotification("cuq/kernelsChanged", () => this.refreshSoon());
    client.onNotification("cuq/missingTool", (tool: { message: string; command: string }) => {
      void reportMissingTool(tool.message, tool.command);
    });
  }

  private refreshSoon(): void {
    this.refreshing ??= setTimeout(() => {
      this.refreshing = undefined;
      this.kernels.refresh();
      void this.panel.refresh(this.client?.isRunning() ?? false);
    }, PAUSE_BETWEEN_REFRESHES);
  }

  /** Null if no server answers. */
  private async ask<Answer>(command: string, target: Target): Promise<Answer | null> {
    if (!this.client?.isRunning()) {
      return null;
    }
    return this.client
      .sendRequest(ExecuteCommandRequest.type, { command, arguments: [target] })
      .catch(() => null);
  }
}

function settings(): object {
  const section = JSON.parse(JSON.stringify(vscode.workspace.getConfiguration("cuq")));
  return { cuq: { ...section, coqPath: expandPath(settingOf("coqPath")) } };
}

function targetAtCursor(): Target {
  const editor = vscode.window.activeTextEditor;
  return editor ? { uri: editor.document.uri.toString(), line: editor.selection.active.line } : {};
}
