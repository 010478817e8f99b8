"""Renders a trace as a table of plain text, with a column for each thread."""

from collections.abc import Iterator, Mapping, Sequence

from cuq_lsp.report.findings import Trace, TraceStep
from cuq_lsp.report.picture.layout import badge
from cuq_lsp.report.picture.rows import row_numbers, rows


def table(trace: Trace, fix_title: str = "") -> str:
    """`fix_title` names the fix that would make the missing link."""
    numbers = {position: row + 1 for position, row in row_numbers(trace).items()}
    heading = ["step", "line", *(f"{thread.block}, {thread.name}" for thread in trace.threads), ""]
    body = [_cells(trace, row, numbers) for row in rows(trace)]
    lines = [f"Launch: {trace.launch}", "", *_aligned(heading, body)]
    footnotes = list(_footnotes(trace, numbers, fix_title))
    return "\n".join([*lines, "", *footnotes] if footnotes else lines)


def _cells(trace: Trace, row: Sequence[int], numbers: Mapping[int, int]) -> list[str]:
    by_thread = {trace.steps[position].thread: _action(trace.steps[position]) for position in row}
    first = trace.steps[row[0]]
    return [
        str(numbers[row[0]]),
        str(first.span.line) if first.span else "",
        *(by_thread.get(thread, "") for thread in range(len(trace.threads))),
        ", ".join(_remarks(first, numbers)),
    ]


def _action(step: TraceStep) -> str:
    return f"{step.text} ({step.qualifiers})" if step.qualifiers else step.text


def _remarks(step: TraceStep, numbers: Mapping[int, int]) -> Iterator[str]:
    if step.in_violation:
        yield f"<- {badge(step)}"
    if step.reads_from is not None:
        yield f"reads from step {numbers[step.reads_from]}"


def _aligned(heading: list[str], body: list[list[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(heading, *body, strict=True)]
    rule = ["-" * width for width in widths[:-1]] + [""]
    for cells in (heading, rule, *body):
        yield "  ".join(cell.ljust(width) for cell, width in zip(cells, widths, strict=True)).rstrip()


def _footnotes(trace: Trace, numbers: Mapping[int, int], fix_title: str) -> Iterator[str]:
    if trace.missing_link:
        earlier, later = trace.missing_link
        yield f"Missing link: nothing orders step {numbers[earlier]} before step {numbers[later]}."
    if fix_title:
        yield f"Fix: {fix_title}."
    if trace.omitted:
        yield f"Not shown: {trace.omitted}."
