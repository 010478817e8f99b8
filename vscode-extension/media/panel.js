// Runs inside the witness panel: tells the extension which step was chosen, by mouse or keyboard.

const editor = acquireVsCodeApi();

for (const step of document.querySelectorAll("[data-step]")) {
  const finding = step.closest("[data-finding]");
  const choose = () =>
    editor.postMessage({ finding: Number(finding.dataset.finding), step: Number(step.dataset.step) });
  step.setAttribute("tabindex", "0");
  step.setAttribute("role", "link");
  step.addEventListener("click", choose);
  step.addEventListener("keydown", (event) => event.key === "Enter" && choose());
}
