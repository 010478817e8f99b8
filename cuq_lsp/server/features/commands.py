"""The commands that show a kernel's witness, its Coq proof and its lowered form."""

import re
from collections.abc import Iterator
from pathlib import Path

from lsprotocol import types

from cuq_lsp.base.folders import cache_folder
from cuq_lsp.base.text import digest, write_atomically
from cuq_lsp.report import html, picture
from cuq_lsp.report.findings import Code, Diagnostic, KernelReport
from cuq_lsp.report.headlines import best_fix, headline
from cuq_lsp.report.verdicts import deciding
from cuq_lsp.rust import Unit
from cuq_lsp.server.features.target import NothingToShow, target_of
from cuq_lsp.server.features.view import View
from cuq_lsp.workers import messages
from cuq_lsp.workers.pool import Pool

RECHECK = "cuq.recheck"
CHECK_WORKSPACE = "cuq.checkWorkspace"
LIST_KERNELS = "cuq.listKernels"
SHOW_WITNESS = "cuq.showWitness"
OPEN_PROOF = "cuq.openProof"
SHOW_KERNEL = "cuq.showKernel"
SAVE = "cuq.save"  # the client's own

_RACES = (Code.DATA_RACE, Code.WEAK_ORDERING, Code.NARROW_SCOPE, Code.LOCKSTEP_ASSUMPTION)


def witness_command(view: View, kernel: KernelReport, finding: Diagnostic) -> types.Command:
    title = "Show the race" if finding.code in _RACES else "Show the execution"
    if kernel.span.file != finding.span.file or not _is_only_kernel_at(view, finding):
        title += f" in {kernel.name}"
    target = {**target_of(view, kernel), "finding": kernel.diagnostics.index(finding)}
    return types.Command(title, SHOW_WITNESS, arguments=[target])


def _is_only_kernel_at(view: View, finding: Diagnostic) -> bool:
    return len({kernel.name for kernel, each in view.snapshot.findings() if each.span == finding.span}) == 1


def witness_panel(view: View, kernel: KernelReport, finding: int | None) -> dict[str, object]:
    """For a client with a web view. `places` has the location of each step of each finding."""
    return {
        "kernel": kernel.name,
        "finding": finding,
        "html": html.section(kernel, first=finding, stale=view.staleness()),
        "style": html.style(),
        "places": [
            [view.location(step.span) for step in each.trace.steps] if each.trace else []
            for each in kernel.diagnostics
        ],
    }


def witness_file(view: View, kernel: KernelReport, finding: int | None) -> Path:
    if not any(diagnostic.trace for diagnostic in kernel.diagnostics):
        raise NothingToShow(f"{kernel.name} has no witness: {headline(kernel).lower()}.")
    return _write(
        view.state.unit, kernel, "witness.txt", "\n\n".join(_witness_paragraphs(view, kernel, finding))
    )


def _witness_paragraphs(view: View, kernel: KernelReport, first: int | None) -> Iterator[str]:
    yield f"{kernel.name}: {view.staleness() or headline(kernel)}"
    for _, each in sorted(enumerate(kernel.diagnostics), key=lambda each: each[0] != first):
        if each.trace:
            yield f"{each.span.file}:{each.span.line}:{each.span.column}: {each.code}\n{each.message}"
            yield picture.table(each.trace, best_fix(each))


async def proof_file(pool: Pool, unit: Unit, kernel: KernelReport, check: str | None) -> Path:
    """Of that check, else of the one that gives the kernel its verdict, else of any."""
    request = messages.Export(unit, kernel.name, _folder(unit, "coq"))
    files: dict[str, Path] = await pool.run(request, urgent=True)
    names = [check] if check else [deciding(kernel.checks).name, *(each.name for each in kernel.checks)]
    for name in filter(files.__contains__, names):
        return files[name]
    detail = next((each.detail for each in kernel.checks if each.name == check), kernel.detail)
    raise NothingToShow(f"Coq has no theorem about {kernel.name}: {detail}")


def place_to_show(text: str) -> types.Range | None:
    """A proof opens on its theorem, which follows a long definition of the kernel."""
    start = text.find("\nTheorem verdict ")
    position = types.Position(text.count("\n", 0, start + 1), 0)
    return None if start < 0 else types.Range(position, position)


async def lowered_file(pool: Pool, unit: Unit, kernel: KernelReport) -> Path:
    text: str = await pool.run(messages.ShowKernel(unit, kernel.name), urgent=True)
    return _write(unit, kernel, "kernel.txt", f"// {kernel.name}, as Cuq checks it\n{text}")


def _write(unit: Unit, kernel: KernelReport, suffix: str, text: str) -> Path:
    name = re.sub(r"\W", "_", kernel.name)[:60]
    path = _folder(unit) / f"{name}.{suffix}"
    write_atomically(path, f"{text.rstrip()}\n".encode())
    return path


def _folder(unit: Unit, *parts: str) -> Path:
    return cache_folder("shown", digest(str(unit.root))[:12], *parts)
