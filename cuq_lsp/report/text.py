"""`check --format text`: diagnostics in rustc's style, then a verdict for each kernel."""

import contextlib
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

from rich.cells import cell_len
from rich.text import Text

from cuq_lsp.base.spans import Span
from cuq_lsp.base.text import read_source
from cuq_lsp.report.findings import Diagnostic, KernelReport, Related, Severity, UnitReport, Verdict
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


def render_text(report: UnitReport) -> Iterator[Text]:
    for failure in report.failures:
        yield Text.assemble(("error", "bold red"), f": {shown(failure.file)}: {failure.message}")
    for kernel in report.kernels:
        for diagnostic in kernel.diagnostics:
            yield from _diagnostic(diagnostic)
            yield Text()
        yield from _verdict(kernel)
        yield Text()


def render_summary(reports: Sequence[UnitReport]) -> Text:
    counts = Counter(kernel.verdict for report in reports for kernel in report.kernels)
    total = counts.total()
    summary = Text(f"{total} kernel{'' if total == 1 else 's'}{': ' if total else ''}")
    parts = [
        Text(f"{counts[verdict]} {verdict}", _VERDICT_STYLES[verdict])
        for verdict in Verdict
        if counts[verdict]
    ]
    summary += Text(", ").join(parts)
    if failed := sum(bool(report.failures) for report in reports):
        summary.append(f"; {failed} could not be checked", "bold red")
    return summary


def _verdict(kernel: KernelReport) -> Iterator[Text]:
    indent = " " * _VERDICT_WIDTH
    yield Text.assemble(
        (kernel.verdict.ljust(_VERDICT_WIDTH), _VERDICT_STYLES[kernel.verdict]),
        (kernel.name, "bold"),
        f" ({shown(kernel.span.file)}:{kernel.span.line})",
    )
    for check in kernel.checks:
        verdict = (check.verdict.value, _VERDICT_STYLES[check.verdict])
        yield Text.assemble(f"{indent}{check.name} ", verdict, f": {check_detail(check)}")
    for need in kernel.needs:
        yield Text(f"{indent}needs {need}")
    for assumption in kernel.assumptions:
        yield Text(f"{indent}assumes {assumption.text} ({assumption.reason})", "dim")


def _diagnostic(diagnostic: Diagnostic) -> Iterator[Text]:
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
    for label, note in _notes(diagnostic):
        yield Text.assemble((f"{margin} = ", _GUTTER), (label, "bold"), f": {note}")


def _notes(diagnostic: Diagnostic) -> Iterator[tuple[str, str]]:
    if diagnostic.trace:
        status = "confirmed by Coq" if diagnostic.confirmed else "not confirmed by Coq"
        yield "note", f"happens with {diagnostic.trace.launch}; {status}"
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
