// VS Code, as code-server in headless Chromium, with the packaged extension installed.

import { type ChildProcess, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  realpathSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { type Browser, chromium, type FrameLocator, type Locator, type Page } from "playwright-core";

export const CHECKOUT = resolve(__dirname, "..", "..");
const CODE_SERVER = join(CHECKOUT, ".tools", "code-server", "bin");
const PATIENCE = 180_000;

const QUIET_SETTINGS = {
  "workbench.startupEditor": "none",
  "workbench.secondarySideBar.defaultVisibility": "hidden",
  "workbench.enableExperiments": false,
  "breadcrumbs.enabled": false,
  "chat.disableAIFeatures": true,
  "editor.minimap.enabled": false,
  "editor.cursorBlinking": "solid",
  "extensions.autoCheckUpdates": false,
  "extensions.autoUpdate": false,
  "extensions.ignoreRecommendations": true,
  "files.autoSave": "off",
  "git.enabled": false,
  "telemetry.telemetryLevel": "off",
  "terminal.integrated.gpuAcceleration": "off",
  "update.mode": "none",
  "window.customTitleBarVisibility": "never",
  "window.autoDetectColorScheme": true,
};

export class Workbench {
  private readonly home = realpathSync(mkdtempSync(join(tmpdir(), "cuq-vscode-")));
  readonly folder = join(this.home, "kernels");
  /** The requests that would have left this machine. */
  readonly outsideRequests: string[] = [];
  page!: Page;
  private server: ChildProcess | undefined;
  private browser: Browser | undefined;

  constructor() {
    mkdirSync(join(this.folder, ".vscode"), { recursive: true });
    mkdirSync(join(this.home, "data", "User"), { recursive: true });
    writeFileSync(join(this.home, "data", "User", "settings.json"), JSON.stringify(QUIET_SETTINGS));
  }

  async start(file: string): Promise<void> {
    const address = await this.serve();
    this.browser = await chromium.launch({
      executablePath: findChromium(),
      args: ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
    });
    this.page = await this.browser.newPage({ viewport: { width: 1280, height: 660 }, colorScheme: "dark" });
    this.page.setDefaultTimeout(PATIENCE);
    this.page.on("request", (request) => {
      const { protocol, hostname } = new URL(request.url());
      // A panel's own files have names that look remote, and are served by a service worker.
      if (protocol.startsWith("http") && hostname !== "127.0.0.1" && !hostname.includes("vscode-resource")) {
        this.outsideRequests.push(request.url());
      }
    });
    const payload = JSON.stringify([["openFile", `vscode-remote://${address}${join(this.folder, file)}`]]);
    await this.page.goto(`http://${address}/?${new URLSearchParams({ folder: this.folder, payload })}`);
  }

  async stop(): Promise<void> {
    await this.browser?.close();
    if (this.server && this.killServer()) {
      await once(this.server, "exit");
    }
    rmSync(this.home, { recursive: true, force: true, maxRetries: 5 });
  }

  configure(settings: object): void {
    writeFileSync(join(this.folder, ".vscode", "settings.json"), JSON.stringify(settings));
  }

  async runCommand(title: string): Promise<void> {
    await this.page.keyboard.press("F1");
    await this.page.locator(".quick-input-widget input").fill(`>${title}`);
    await this.page.locator(".quick-input-list .monaco-list-row", { hasText: title }).first().click();
  }

  /** Opens a file of the folder, with the cursor on the line that holds this text. */
  async goTo(file: string, text: string): Promise<number> {
    const lines = readFileSync(join(this.folder, file), "utf8").split("\n");
    const line = lines.findIndex((each) => each.includes(text)) + 1;
    await this.page.locator(".tab", { hasText: file }).first().click();
    await this.page.keyboard.press("Control+G");
    await this.page
      .locator(".quick-input-widget input")
      .fill(`:${line}:${(lines[line - 1] ?? "").indexOf(text) + 2}`);
    await this.page.keyboard.press("Enter");
    await this.statusItem(`Ln ${line},`).waitFor();
    return line;
  }

  async chooseAction(title: string): Promise<void> {
    await this.page.keyboard.press("ControlOrMeta+.");
    await this.page.locator(".action-widget .monaco-list-row", { hasText: title }).waitFor();
    while (!(await this.page.locator(".action-widget .focused", { hasText: title }).count())) {
      await this.page.keyboard.press("ArrowDown");
    }
    await this.page.keyboard.press("Enter");
  }

  kernelRow(text: string | RegExp): Locator {
    return this.page.locator(".sidebar .monaco-list-row", { hasText: text });
  }

  toast(text: string): Locator {
    return this.page.locator(".notification-toast", { hasText: text });
  }

  lens(text: string): Locator {
    return this.page.locator(".codelens-decoration a", { hasText: text });
  }

  statusItem(text: string | RegExp): Locator {
    return this.page.locator(".statusbar-item", { hasText: text }).first();
  }

  panel(owner = "cuq.cuq"): FrameLocator {
    return this.page
      .frameLocator(`iframe.webview[src*="extensionId=${owner}"]`)
      .frameLocator("#active-frame");
  }

  private killServer(): boolean {
    const server = this.server;
    return (
      !!server?.pid && server.exitCode === null && server.signalCode === null && process.kill(-server.pid)
    );
  }

  private async serve(): Promise<string> {
    const program = join(CODE_SERVER, "code-server");
    // The launcher takes the first `node` on PATH, and needs its own.
    const env = {
      ...process.env,
      PATH: CODE_SERVER + delimiter + process.env.PATH,
      EXTENSIONS_GALLERY: "{}",
    };
    const folders = [
      `--user-data-dir=${join(this.home, "data")}`,
      `--extensions-dir=${join(this.home, "extensions")}`,
      `--config=${join(this.home, "config.yaml")}`,
    ];
    const vsix = join(CHECKOUT, "vscode-extension", "cuq.vsix");
    execFileSync(program, [...folders, "--install-extension", vsix], { env });
    const disabled = ["telemetry", "update-check", "proxy", "workspace-trust", "getting-started-override"];
    const flags = ["--bind-addr=127.0.0.1:0", "--auth=none", ...disabled.map((name) => `--disable-${name}`)];
    const server = spawn(program, [...folders, ...flags], {
      env,
      detached: true,
      stdio: ["ignore", "pipe", "inherit"],
    });
    this.server = server;
    // Its process group is its own, so it would outlive an interrupted test.
    for (const signal of ["SIGINT", "SIGTERM"]) {
      process.once(signal, () => {
        this.killServer();
        process.exit(1);
      });
    }
    for await (const line of createInterface(server.stdout)) {
      const address = line.match(/listening on http:\/\/([\d.:]+)/)?.[1];
      if (address) {
        server.stdout.resume();
        return address;
      }
    }
    throw new Error("code-server ended before it listened");
  }
}

function findChromium(): string {
  const names = ["chromium", "chromium-browser", "google-chrome"];
  const onPath = (process.env.PATH ?? "")
    .split(delimiter)
    .flatMap((at) => names.map((name) => join(at, name)));
  const found = process.env.CHROMIUM ?? onPath.find((path) => existsSync(path));
  if (!found) {
    throw new Error("Chromium was not found. Run scripts/setup-editors, or set CHROMIUM.");
  }
  return found;
}
