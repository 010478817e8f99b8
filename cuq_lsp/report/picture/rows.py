"""Assigns a trace's steps to rows, for both the diagram and the table."""

from cuq_lsp.report.findings import Trace


def rows(trace: Trace) -> list[list[int]]:
    """The positions of the steps on each row.

    A step has a row to itself, except that the steps of a completed barrier share the row of the
    last one to arrive: the others were waiting until then.
    """
    meetings: dict[int, list[int]] = {}
    found = []
    for position, step in enumerate(trace.steps):
        if step.meeting is None:
            found.append([position])
        else:
            meetings.setdefault(step.meeting, []).append(position)
    return sorted([*found, *meetings.values()], key=max)


def row_numbers(trace: Trace) -> dict[int, int]:
    """The 0-based row of each step."""
    return {position: number for number, row in enumerate(rows(trace)) for position in row}
