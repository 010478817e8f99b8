// Runs inside the witness panel: zooms, and tells the extension which step was chosen.

const editor = acquireVsCodeApi();
const ZOOMS = [0.5, 0.67, 0.8, 1, 1.25, 1.5, 2];

// The page is replaced whenever the results change, and the state outlives it.
const state = { zoom: 1, asText: false, ...editor.getState() };

function update(changes) {
  editor.setState(Object.assign(state, changes));
  document.querySelector("main").style.zoom = state.zoom;
  document.querySelector('[data-zoom="0"]').textContent = `${Math.round(state.zoom * 100)}%`;
}

for (const button of document.querySelectorAll("[data-zoom]")) {
  const way = Number(button.dataset.zoom);
  const next = () => ZOOMS[ZOOMS.indexOf(state.zoom) + way] ?? state.zoom;
  button.addEventListener("click", () => update({ zoom: way ? next() : 1 }));
}

for (const list of document.querySelectorAll(".as-text")) {
  list.open = state.asText;
  list.addEventListener("toggle", () => update({ asText: list.open }));
}

for (const step of document.querySelectorAll("[data-step]")) {
  const finding = step.closest("[data-finding]");
  const choose = () =>
    editor.postMessage({ finding: Number(finding.dataset.finding), step: Number(step.dataset.step) });
  step.setAttribute("tabindex", "0");
  step.setAttribute("role", "link");
  step.addEventListener("click", choose);
  step.addEventListener("keydown", (event) => event.key === "Enter" && choose());
}

update({});
