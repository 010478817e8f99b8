// One session in real VS Code, step by step. With SCREENSHOTS set, it saves pictures into that folder.

import assert from "node:assert/strict";
import { copyFileSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { CHECKOUT, Workbench } from "./workbench";

const FILE = "message_passing.rs";
const editor = new Workbench();
const source = join(editor.folder, FILE);

before(async () => {
  copyFileSync(join(CHECKOUT, "tests", "editors", FILE), source);
  symlinkSync(join(CHECKOUT, ".venv"), join(editor.folder, ".venv"));
  await editor.start(FILE);
});

after(() => editor.stop());

/** Each step builds on the one before, so after a failure the rest are skipped. */
let broken = false;
function step(name: string, body: () => Promise<void>): void {
  test(name, async (context) => {
    if (broken) {
      return context.skip("an earlier step failed");
    }
    broken = true;
    await body().catch(async (error) => {
      await screenshot("failure");
      throw error;
    });
    broken = false;
  });
}

async function screenshot(name: string): Promise<void> {
  if (process.env.SCREENSHOTS) {
    await editor.page.screenshot({ path: join(process.env.SCREENSHOTS, `${name}.png`) });
  }
}

step("the server in the workspace's .venv underlines the race", async () => {
  await editor.lens("Violation confirmed by Coq").waitFor();
  await editor.page.locator(".squiggly-error").waitFor();
  await editor.statusItem("Cuq: 1 violation").waitFor();
});

step("the lens opens the picture", async () => {
  await editor.page.keyboard.press("ControlOrMeta+B");
  await editor.lens("Violation confirmed by Coq").click();
  await editor.panel().locator(".missing", { hasText: "Strengthen to Release" }).waitFor();
  assert.equal(await editor.panel().locator(".step.culprit").count(), 2);
  assert.equal(await editor.panel().locator(".picture .reads-from").count(), 1);
});

step("the picture follows the theme", async () => {
  const paper = async (scheme: "light" | "dark") => {
    await editor.page.emulateMedia({ colorScheme: scheme });
    await editor.panel().locator(`body.vscode-${scheme}`).waitFor();
    await screenshot(scheme);
    const card = editor.panel().locator(".card").first();
    return card.evaluate((element) => getComputedStyle(element).fill);
  };
  assert.notEqual(await paper("light"), await paper("dark"));
});

step("clicking a step jumps to its line", async () => {
  const lines = readFileSync(source, "utf8").split("\n");
  const line = lines.findIndex((text) => text.includes("ready.store")) + 1;
  await editor.panel().locator(".step", { hasText: "relaxed" }).click();
  await editor.statusItem(`Ln ${line},`).waitFor();
});

step("the quick fix and a save clear the squiggle, the lens and the picture", async () => {
  await editor.page.locator(".squiggly-error").click({ force: true });
  await editor.page.keyboard.press("ControlOrMeta+.");
  await editor.page.locator(".action-widget .focused", { hasText: "Strengthen to Release" }).waitFor();
  await editor.page.keyboard.press("Enter");
  await editor.lens("Edited: save to check").waitFor();
  await editor.page.keyboard.press("ControlOrMeta+S");
  await editor.lens("Proved in Coq").waitFor();
  assert.match(readFileSync(source, "utf8"), /ready\.store\(1, Ordering::Release\)/);
  assert.equal(await editor.page.locator(".squiggly-error").count(), 0);
  await editor.panel().locator(".verdict.proved").waitFor();
  await screenshot("proved");
});

step("a command from the palette acts on the kernel at the cursor", async () => {
  await editor.runCommand("Cuq: Show Lowered Kernel");
  await editor.page.locator(".tab.active", { hasText: "kernel.txt" }).waitFor();
});

step("a missing server is reported, and correcting the setting starts it", async () => {
  editor.configure({ "cuq.serverPath": "nowhere/cuq-lsp" });
  await editor.page.locator(".notification-toast", { hasText: "pipx install" }).waitFor();
  await editor.statusItem("Cuq: not running").waitFor();
  editor.configure({ "cuq.serverPath": ".venv/bin/cuq-lsp" });
  await editor.page.locator(".tab", { hasText: FILE }).click();
  await editor.statusItem("Cuq: 1 proved").waitFor();
});

step("a missing Coq is reported, and its install command is typed into a terminal", async () => {
  editor.configure({
    "cuq.serverPath": ".venv/bin/cuq-lsp",
    "cuq.coqPath": "/nowhere/coqtop",
    "cuq.cache": false,
  });
  await editor.statusItem("Cuq: 1 passed").waitFor();
  const toast = editor.page.locator(".notification-toast", { hasText: "/nowhere/coqtop" });
  await toast.getByRole("button", { name: "Install…" }).click();
  await editor.page.locator(".xterm-rows", { hasText: /install\scoq/ }).waitFor();
  await screenshot("install");
});

step("nothing was fetched from the network", async () => {
  assert.deepEqual(editor.outsideRequests, []);
});
