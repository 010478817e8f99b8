"""Renders a trace as text: a table with a column for each thread, or a line for each step."""

from collections.abc import Iterator, Mapping, Sequence

from cuq_lsp.report.findings import Fix, Trace, TraceStep
from cuq_lsp.report.picture.labels import badge, caption, round_label
from cuq_lsp.report.picture.rows import row_numbers, rows


def table(trace: Trace, fix: Fix | None = None) -> str:
    numbers = _numbers(trace)
    heading = ["step", "line", *(thread.title for thread in trace.threads), ""]
    body = [_cells(trace, row, numbers) for row in rows(trace)]
    lines = [f"Launch: {trace.launch}", "", *_aligned(heading, body)]
    notes = list(footnotes(trace, fix))
    return "\n".join([*lines, "", *notes] if notes else lines)


def listing(trace: Trace) -> Iterator[tuple[int, str, str, str]]:
    """For each row: the position of its step, who does it, what it does, and the small print."""
    numbers = _numbers(trace)
    for row in rows(trace):
        step = trace.steps[row[0]]
        who = " and ".join(trace.threads[trace.steps[position].thread].title for position in row)
        yield row[0], who, step.text, " · ".join([*caption(trace, step), *_source(step, numbers)])


def footnotes(trace: Trace, fix: Fix | None) -> Iterator[str]:
    if trace.missing_link:
        earlier, later = map(_numbers(trace).get, trace.missing_link)
        yield f"Missing link: nothing orders step {earlier} before step {later}."
    if fix:
        yield f"Fix: {fix.title}."
    if trace.omitted:
        yield f"Not shown: {trace.omitted}."


def _numbers(trace: Trace) -> dict[int, int]:
    return {position: row + 1 for position, row in row_numbers(trace).items()}


def _cells(trace: Trace, row: Sequence[int], numbers: Mapping[int, int]) -> list[str]:
    by_thread = {trace.steps[position].thread: _action(trace.steps[position]) for position in row}
    first = trace.steps[row[0]]
    fault = [f"<- {badge(first)}"] if first.in_violation else []
    return [
        str(numbers[row[0]]),
        str(first.span.line) if first.span else "",
        *(by_thread.get(thread, "") for thread in range(len(trace.threads))),
        ", ".join([*fault, *round_label(trace, first), *_source(first, numbers)]),
    ]


def _action(step: TraceStep) -> str:
    return f"{step.text} ({step.qualifiers})" if step.qualifiers else step.text


def _source(step: TraceStep, numbers: Mapping[int, int]) -> list[str]:
    return [] if step.reads_from is None else [f"reads from step {numbers[step.reads_from]}"]


def _aligned(heading: list[str], body: list[list[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(heading, *body, strict=True)]
    rule = ["-" * width for width in widths[:-1]] + [""]
    for cells in (heading, rule, *body):
        yield "  ".join(cell.ljust(width) for cell, width in zip(cells, widths, strict=True)).rstrip()
