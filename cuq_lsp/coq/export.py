"""Writes theorems and the theory that they need into a folder that plain `coqc` rechecks."""

import re
from collections.abc import Sequence
from pathlib import Path

from cuq_lsp.coq.runner import HEADER
from cuq_lsp.coq.sources import ROOT, Sources
from cuq_lsp.coq.theorems import Script

_KERNELS = "Kernels"
_LONGEST_NAME = 80

_README = """\
# Theorems exported by Cuq

Each file in `Kernels/` defines `the_kernel` and proves `verdict` about it. The other folders hold the
theory; `Kernel/` and `Ptx/` define what the theorems mean. To check everything:

    coq_makefile -f _CoqProject -o Makefile && make

Or run `coqc -Q . Cuq FILE` on each file of `_CoqProject`, in order. With Rocq, the commands are
`rocq makefile` and `rocq compile`. Each kernel should print "Closed under the global context": its
theorem rests on no axiom.
"""

_COMMENTS = {
    "the_kernel": "The kernel as Cuq read it, with its assumptions. Kernel/Syntax.v defines the language.",
    "assumptions_can_be_met": "Some launch meets the assumptions, so the verdict is not vacuous.",
    "the_witness": "The execution that shows the violation.",
    "verdict": (
        "What Coq accepts about [the_kernel], above. The files in Kernel/ define what it means.\n"
        "   The proof runs a checker, itself proved sound, on the evidence that Cuq found."
    ),
}
_COMMENTED = re.compile(rf"^(?:Definition|Theorem) ({'|'.join(_COMMENTS)}) :", re.MULTILINE)


def export(folder: Path, scripts: Sequence[tuple[str, Script]]) -> list[Path]:
    """Gives the file of each script. A name may be any text, and may be repeated."""
    needed = {"Kernel.Safety", *(module for _, script in scripts for module in script.modules)}
    files = {module.path: module.text for module in Sources().closure(needed)}
    paths = [Path(_KERNELS, f"{name}.v") for name in _module_names([name for name, _ in scripts])]
    for path, (_, script) in zip(paths, scripts, strict=True):
        text = f"{HEADER}\n{script.text}\nPrint Assumptions verdict.\n"
        files[path] = _COMMENTED.sub(lambda start: f"(* {_COMMENTS[start[1]]} *)\n{start[0]}", text)
    files[Path("_CoqProject")] = "".join(f"{line}\n" for line in [f"-Q . {ROOT}", *map(Path.as_posix, files)])
    if not (folder / "README.md").exists():
        files[Path("README.md")] = _README
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text, "utf-8", newline="\n")
    return [folder / path for path in paths]


def _module_names(names: Sequence[str]) -> list[str]:
    """Identifiers that stay distinct on a file system that ignores case."""
    chosen: dict[str, str] = {}
    for name in names:
        stem = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")[:_LONGEST_NAME]
        stem = stem if stem[:1].isalpha() else f"kernel_{stem}"
        module, copies = stem, 1
        while module.lower() in chosen:
            copies += 1
            module = f"{stem}_{copies}"
        chosen[module.lower()] = module
    return list(chosen.values())
