// One session in real VS Code, step by step. With SCREENSHOTS set, it saves pictures into that folder.

import assert from "node:assert/strict";
import { copyFileSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { CHECKOUT, Workbench } from "./workbench";

const FILE = "message_passing.rs";
// biome-ignore lint/suspicious/noTemplateCurlyInString: it is VS Code's notation
const SERVER_PATH = "${workspaceFolder}/.venv/bin/cuq-lsp";
const editor = new Workbench();
const source = join(editor.folder, FILE);

before(async () => {
  copyFileSync(join(CHECKOUT, "tests", "editors", FILE), source);
  copyFileSync(join(CHECKOUT, "tests", "editors", "relay.rs"), join(editor.folder, "relay.rs"));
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
  await editor.statusItem("Cuq: 1 kernel with a violation (opened files)").waitFor();
});

step("the finding's code opens its page, rendered", async () => {
  await editor.page.keyboard.press("ControlOrMeta+B");
  await editor.goTo(FILE, "Ordering::Relaxed");
  await editor.runCommand("Show or Focus Hover");
  await editor.page.locator(".monaco-hover a", { hasText: "weak-ordering" }).click();
  await editor.panel("vscode.markdown").locator("h1", { hasText: "weak-ordering" }).waitFor();
  await editor.page.locator(".tab", { hasText: "weak-ordering" }).click({ button: "middle" });
});

step("the finding's hover leads to the picture", async () => {
  await editor.goTo(FILE, "Ordering::Relaxed");
  await editor.runCommand("Show or Focus Hover");
  await screenshot("hover");
  await editor.page.locator(".monaco-hover a", { hasText: "Show the race" }).click();
  const picture = editor.panel().locator(".picture:visible");
  await picture.locator(".step", { hasText: /relaxed.*Strengthen to/s }).waitFor();
  assert.equal(await picture.locator(".step.culprit").count(), 2);
  assert.equal(await picture.locator(".reads-from").count(), 1);
});

step("the picture follows the theme", async () => {
  await editor.goTo(FILE, "One block");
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
  await editor.panel().locator(".step:visible", { hasText: "relaxed" }).click();
  await editor.statusItem(`Ln ${line},`).waitFor();
});

step("after an unsaved edit everything says so, and the squiggle offers to save", async () => {
  await editor.page.keyboard.press("End");
  await editor.page.keyboard.type(" ");
  await editor.lens("Edited: save to check").waitFor();
  await editor.statusItem("Cuq: 1 kernel edited").waitFor();
  await editor.panel().locator(".stale .verdict", { hasText: "Edited" }).waitFor();
  await screenshot("edited");
  await editor.chooseAction("Save to check again");
  await editor.panel().locator(".current .verdict.violation").waitFor();
});

step("the quick fix and a save clear the squiggle, the lens and the picture", async () => {
  await editor.goTo(FILE, "Ordering::Relaxed");
  await editor.chooseAction("Strengthen to Release");
  await editor.lens("Edited: save to check").waitFor();
  await editor.page.keyboard.press("ControlOrMeta+S");
  await editor.lens("Proved in Coq").waitFor();
  assert.match(readFileSync(source, "utf8"), /ready\.store\(1, Ordering::Release\)/);
  assert.equal(await editor.page.locator(".squiggly-error").count(), 0);
  await editor.panel().locator(".verdict.proved").waitFor();
  await screenshot("proved");
});

step("the lens opens the proof on its theorem, in a tab that stays", async () => {
  await editor.lens("Proved in Coq").click();
  await editor.page.locator(".view-line", { hasText: /^Theorem\sverdict/ }).waitFor();
  assert.equal(await editor.page.locator(".tab", { hasText: "publish.v" }).locator(".italic").count(), 0);
  await screenshot("proof");
  await editor.goTo(FILE, "no_mangle");
});

step("a command from the palette acts on the kernel at the cursor", async () => {
  await editor.runCommand("Cuq: Show Lowered Kernel");
  await editor.page.locator(".tab.active", { hasText: "kernel.txt" }).waitFor();
});

step("Check Workspace lists a file that was never opened, worst first", async () => {
  await editor.runCommand("Cuq: Check Workspace");
  await editor.statusItem(/Cuq: 1 kernel with a violation, 1 proved\s*$/).waitFor();
  await editor.kernelRow(/^relay.*with a violation/).waitFor();
  assert.match(await editor.kernelRow("").first().innerText(), /^relay/);
  await editor
    .kernelRow(/^publish/)
    .locator(".monaco-tl-twistie")
    .click();
  await editor.kernelRow("races proved").waitFor();
  await editor.kernelRow("assumes *ready == 0").waitFor();
  await editor.kernelRow(/^relay/).click();
  await editor.page.locator(".tab.active", { hasText: "relay.rs" }).waitFor();
  await editor.kernelRow(/^relay/).hover();
  await editor
    .kernelRow(/^relay/)
    .getByRole("button", { name: "Show Witness" })
    .click();
  await editor.panel().locator(".lanes-4").waitFor();
  await editor.goTo("relay.rs", "Ordering::Relaxed");
  await screenshot("kernels");
});

step("four threads can be read in a pane of 320 px, zoomed, and as text", async () => {
  await editor.page.keyboard.press("ControlOrMeta+B");
  await editor.page.setViewportSize({ width: 688, height: 900 });
  const page = editor.panel().locator("html");
  const measure = () =>
    page.evaluate((root) => {
      const boxes = [...root.querySelectorAll(".picture text")].map((each) => each.getBoundingClientRect());
      const shown = boxes.filter((box) => box.width);
      const [heights, rights] = [shown.map((box) => box.height), shown.map((box) => box.right)];
      return { width: innerWidth, height: Math.min(...heights), right: Math.max(...rights) };
    });
  while ((await measure()).width > 320) {
    await editor.page.waitForTimeout(100);
  }
  const plain = await measure();
  assert.ok(plain.height >= 11 && plain.right <= plain.width, JSON.stringify(plain));
  await screenshot("narrow");
  await page.getByRole("button", { name: "Zoom in" }).click();
  assert.ok((await measure()).height > plain.height);
  await page.getByText("As text").first().click();
  await page.locator("li", { hasText: "block 3, thread 0: *data → 42 race" }).first().waitFor();
  await screenshot("text");
  await editor.page.setViewportSize({ width: 1280, height: 660 });
});

step("a wrong server path is said once, and Set the Path corrects it", async () => {
  editor.configure({ "cuq.serverPath": "nowhere/cuq" });
  await editor.toast("nowhere/cuq, which is not a program").waitFor();
  await editor.panel().getByText("The server is not running").waitFor();
  editor.configure({ "cuq.serverPath": ".venv/bin/python" });
  await editor
    .statusItem("Cuq: not running")
    .and(editor.page.getByLabel("does not run as cuq-lsp"))
    .waitFor();
  assert.equal(await editor.toast("Cuq").count(), 1);
  assert.equal(await editor.toast("pipx").count(), 0);
  await screenshot("path");
  await editor.toast("Cuq").getByRole("button", { name: "Set the Path" }).click();
  await editor.page.locator(".quick-input-widget input").fill(SERVER_PATH);
  await editor.page.keyboard.press("Enter");
  await editor.statusItem("Cuq: 1 kernel with a violation, 1 proved").waitFor();
  await editor.runCommand("Cuq: Show Output");
  const log = editor.page.locator(".panel .view-lines");
  await log
    .getByText(/does\snot\srun/)
    .first()
    .waitFor();
  assert.doesNotMatch(await log.innerText(), /\[error\]/);
});

step("a missing Coq is reported, and its install command is typed into a terminal", async () => {
  editor.configure({
    "cuq.serverPath": SERVER_PATH,
    "cuq.checks": ["races"],
    "cuq.coqPath": "/nowhere/coqtop",
    "cuq.cache": false,
  });
  await editor.statusItem("1 passed").waitFor();
  const toast = editor.toast("/nowhere/coqtop");
  await toast.getByRole("button", { name: "Install…" }).click();
  await editor.page.locator(".xterm-rows", { hasText: /install\scoq/ }).waitFor();
  await screenshot("install");
});

step("Diagnose looks for the Coq that the setting names", async () => {
  await editor.runCommand("Cuq: Diagnose Installation");
  await editor.page.locator(".xterm-rows", { hasText: /MISSING\s+Coq\s+\/nowhere\/coqtop/ }).waitFor();
});

step("the walkthrough opens its example", async () => {
  await editor.runCommand("Welcome: Open Walkthrough...");
  await editor.page
    .locator(".quick-input-list .monaco-list-row", { hasText: "Get Started with Cuq" })
    .click();
  await editor.page.locator(".getting-started-step", { hasText: "See a race" }).click();
  await screenshot("walkthrough");
  await editor.page.getByText("Open the Example").click();
  await editor.page.locator(".view-line", { hasText: /fn\sreverse/ }).waitFor();
});

step("nothing was fetched from the network", async () => {
  assert.deepEqual(editor.outsideRequests, []);
});
