"""The order of a story's steps from top to bottom, which the picture and the table share."""

from cuq_lsp.report.findings import Story


def rows(story: Story) -> list[list[int]]:
    """The positions of the steps on each row.

    A step has a row to itself, except that the steps of a completed barrier share the row of the
    last one to arrive: the others were waiting until then.
    """
    meetings: dict[int, list[int]] = {}
    found = []
    for position, step in enumerate(story.steps):
        if step.meeting is None:
            found.append([position])
        else:
            meetings.setdefault(step.meeting, []).append(position)
    return sorted([*found, *meetings.values()], key=max)


def row_numbers(story: Story) -> dict[int, int]:
    """The 0-based row of each step."""
    return {position: number for number, row in enumerate(rows(story)) for position in row}
