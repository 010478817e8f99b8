"""The commands that show a kernel's witness, its Coq proof and its lowered form."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cuq_lsp.base.folders import cache_folder
from cuq_lsp.base.text import digest, write_atomically
from cuq_lsp.report import html, picture
from cuq_lsp.report.findings import KernelReport
from cuq_lsp.report.headlines import best_fix, headline
from cuq_lsp.rust import Unit
from cuq_lsp.server.features.view import View
from cuq_lsp.workers import messages
from cuq_lsp.workers.pool import Pool

RECHECK = "cuq.recheck"
SHOW_WITNESS = "cuq.showWitness"
OPEN_PROOF = "cuq.openProof"
SHOW_KERNEL = "cuq.showKernel"


class NothingToShow(Exception):
    """The message says why."""


@dataclass(frozen=True)
class Target:
    """A command's one argument. Every part is optional."""

    uri: str | None = None
    kernel: str | None = None
    line: int | None = None  # 0-based

    @staticmethod
    def read(arguments: tuple[object, ...]) -> "Target":
        given = arguments[0] if arguments else None
        fields: dict[str, Any] = given if isinstance(given, dict) else {"uri": given}
        kinds = {"uri": str, "kernel": str, "line": int}
        return Target(
            **{key: fields[key] for key, kind in kinds.items() if isinstance(fields.get(key), kind)}
        )


def choose(views: Iterable[View], path: str, target: Target) -> tuple[View, KernelReport]:
    """The kernel with a finding on the line, else the one that the line is in, else one with findings."""
    ranked = [
        (rank, view, kernel)
        for view in views
        for kernel in view.snapshot.report.kernels
        if target.kernel in (None, kernel.name) and (rank := _rank(view, kernel, path, target.line))
    ]
    if not ranked:
        raise NothingToShow("There is no checked kernel here.")
    return max(ranked, key=lambda entry: entry[0])[1:]


def _rank(view: View, kernel: KernelReport, path: str, line: int | None) -> tuple[int, int] | None:
    findings = [view.range(each.span) for each in kernel.diagnostics if each.span.file == path]
    name = view.range(kernel.span) if kernel.span.file == path else None
    if line is not None and any(each and each.start.line <= line <= each.end.line for each in findings):
        return 2, 0
    if line is not None and name and name.start.line <= line:
        return 1, name.start.line
    return (0, bool(findings)) if findings or kernel.span.file == path else None


def witness_panel(view: View, kernel: KernelReport) -> dict[str, object]:
    """For a client with a web view. `places` has the location of each step of each finding."""
    return {
        "kernel": kernel.name,
        "html": html.section(kernel),
        "style": html.style(),
        "places": [
            [view.location(step.span) for step in each.trace.steps] if each.trace else []
            for each in kernel.diagnostics
        ],
    }


def witness_file(unit: Unit, kernel: KernelReport) -> Path:
    if not any(diagnostic.trace for diagnostic in kernel.diagnostics):
        raise NothingToShow(f"{kernel.name} has no witness: {headline(kernel).lower()}.")
    return _write(unit, kernel, "witness.txt", "\n\n".join(_witness_paragraphs(kernel)))


def _witness_paragraphs(kernel: KernelReport) -> Iterator[str]:
    yield f"{kernel.name}: {headline(kernel)}"
    for each in kernel.diagnostics:
        if each.trace:
            yield f"{each.span.file}:{each.span.line}:{each.span.column}: {each.code}\n{each.message}"
            yield picture.table(each.trace, best_fix(each))


async def proof_file(pool: Pool, unit: Unit, kernel: KernelReport) -> Path:
    files: dict[str, Path] = await pool.run(messages.Export(unit, _folder(unit, "coq")), urgent=True)
    if kernel.name not in files:
        raise NothingToShow(f"Coq has no theorem about {kernel.name}: {kernel.detail}")
    return files[kernel.name]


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
