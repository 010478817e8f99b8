"""`check --format text`: findings in rustc's style, the verdicts that fall short of a proof, and totals."""

import contextlib
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

from rich.cells import cell_len
from rich.text import Text

from cuq_lsp.base.spans import Span
from cuq_lsp.base.text import read_source
from cuq_lsp.base.words import counted
from cuq_lsp.report.findings import (
    CheckReport,
    Diagnostic,
    Failure,
    KernelReport,
    Related,
    Severity,
    UnitReport,
    Verdict,
)
from cuq_lsp.report.headlines import check_detail
from cuq_lsp.report.paths import shown
from cuq_lsp.report.printable import printable

_GUTTER = "bold blue"
_SEVERITY_STYLES = {
    Severity.ERROR: "bold red",
    Severity.WARNING: "bold yellow",
    Severity.INFORMATION: "bold cyan",
}
_VERDICT_STYLES = {
    Verdict.PROVED: "bold green",
    Verdict.PASSED: "green",
    Verdict.BOUNDED: "cyan",
    Verdict.VIOLATION: "bold red",
    Verdict.UNKNOWN: "yellow",
}
_VERDICT_WIDTH = max(map(len, Verdict)) + 1
_TAB = "    "


def render_failure(failure: Failure) -> Text:
    return Text.assemble(("error", "bold red"), f": {shown(failure.file)}: {failure.message}")


def render_verdicts(reports: Sequence[UnitReport], *, verbose: bool) -> Iterator[Text]:
    """Of the checks that are not proved. `verbose` lists all, with what they rest on."""
    kernels = (kernel for report in reports for kernel in report.kernels)
    if listed := [kernel for kernel in kernels if verbose or _unproved(kernel)]:
        for kernel in listed:
            yield from _verdict(kernel, verbose)
        yield Text()


def render_summary(reports: Sequence[UnitReport]) -> Text:
    kernels = [kernel for report in reports for kernel in report.kernels]
    counts = Counter(kernel.verdict for kernel in kernels)
    summary = Text(f"{counted(len(kernels), 'kernel')}{': ' if kernels else ''}")
    parts = [
        Text(f"{counts[verdict]} {verdict}", _VERDICT_STYLES[verdict])
        for verdict in Verdict
        if counts[verdict]
    ]
    summary += Text(", ").join(parts)
    for remark in _remarks(kernels):
        summary.append(f"; {remark}")
    if failed := sum(bool(report.failures) for report in reports):
        summary.append(f"; {failed} could not be checked", "bold red")
    return summary


def _remarks(kernels: Sequence[KernelReport]) -> Iterator[str]:
    """What the count of proved kernels and the findings shown would otherwise hide."""
    proved = [kernel for kernel in kernels if kernel.verdict is Verdict.PROVED]
    for name, count in Counter(check.name for kernel in proved for check in _unproved(kernel)).items():
        yield f"{name} not proved in {count} of the proved"
    if needy := sum(bool(kernel.needs) for kernel in proved):
        yield f"{needy} of the proved with needs"
    if known := sum(bool(each.in_baseline) for kernel in kernels for each in kernel.diagnostics):
        yield f"{counted(known, 'finding')} in the baseline"


def _unproved(kernel: KernelReport) -> list[CheckReport]:
    return [check for check in kernel.checks if check.verdict is not Verdict.PROVED]


def _verdict(kernel: KernelReport, verbose: bool) -> Iterator[Text]:
    indent = " " * _VERDICT_WIDTH
    yield Text.assemble(
        (kernel.verdict.ljust(_VERDICT_WIDTH), _VERDICT_STYLES[kernel.verdict]),
        (kernel.name, "bold"),
        f" ({shown(kernel.span.file)}:{kernel.span.line})",
        (f" in {kernel.seconds:.1f} s" if verbose else "", "dim"),
    )
    names: dict[tuple[Verdict, str], list[str]] = {}
    for check in kernel.checks if verbose else _unproved(kernel):
        names.setdefault((check.verdict, check_detail(check)), []).append(check.name)
    for (verdict, detail), alike in names.items():
        yield Text.assemble(
            f"{indent}{', '.join(alike)} ", (verdict, _VERDICT_STYLES[verdict]), f": {detail}"
        )
    if verbose:
        for need in kernel.needs:
            yield Text(f"{indent}needs {need}")
        for assumption in kernel.assumptions:
            yield Text(f"{indent}assumes {assumption.text} ({assumption.reason})", "dim")


def render_finding(diagnostic: Diagnostic) -> Iterator[Text]:
    style = _SEVERITY_STYLES[diagnostic.severity]
    primary = Related(diagnostic.span, "")
    marks = [*diagnostic.related]
    if all(mark.span != primary.span for mark in marks):
        marks.append(primary)
    marks.sort(key=lambda mark: (mark.span.file != primary.span.file, mark.span))
    margin = " " * max(len(str(mark.span.line)) for mark in marks)

    yield Text.assemble(
        (f"{diagnostic.severity}[{diagnostic.code}]", style), (f": {diagnostic.message}", "bold")
    )
    for file, grouped in groupby(marks, key=lambda mark: mark.span.file):
        in_file = list(grouped)
        arrow, first = ("-->", primary.span) if file == primary.span.file else (":::", in_file[0].span)
        yield Text.assemble((f"{margin}{arrow} ", _GUTTER), f"{shown(file)}:{first.line}:{first.column}")
        yield Text(f"{margin} |", _GUTTER)
        for number, on_line in groupby(in_file, key=lambda mark: mark.span.line):
            line = _source_line(file, number)
            yield Text.assemble((f"{number:>{len(margin)}} | ", _GUTTER), line.replace("\t", _TAB))
            for mark in on_line:
                symbol, colour = ("^", style) if mark.span == primary.span else ("-", _GUTTER)
                underline = f"{_underline(line, mark.span, symbol)} {mark.message}".rstrip()
                yield Text.assemble((f"{margin} | ", _GUTTER), (underline, colour))
    for label, note in notes(diagnostic):
        yield Text.assemble((f"{margin} = ", _GUTTER), (label, "bold"), f": {note}")


def notes(diagnostic: Diagnostic) -> Iterator[tuple[str, str]]:
    if diagnostic.trace:
        status = "confirmed by Coq" if diagnostic.confirmed else "not confirmed by Coq"
        yield "note", f"happens with {diagnostic.trace.launch}; {status}"
    if diagnostic.in_baseline:
        yield "note", "this is in the baseline"
    for fix in diagnostic.fixes:
        yield "fix", fix.title


def _source_line(file: str, number: int) -> str:
    with contextlib.suppress(OSError, IndexError):
        return printable(read_source(file).split("\n")[number - 1])
    return ""


def _underline(line: str, span: Span, symbol: str) -> str:
    end = span.end_column - 1 if span.end_line == span.line else len(line)
    before, within = (
        cell_len(part.replace("\t", _TAB)) for part in (line[: span.column - 1], line[span.column - 1 : end])
    )
    return " " * before + symbol * max(within, 1)
