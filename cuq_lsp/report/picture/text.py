"""A story as a table of plain text, with a column for each thread."""

from collections.abc import Iterator, Mapping, Sequence

from cuq_lsp.report.findings import Step, Story
from cuq_lsp.report.picture.rows import row_numbers, rows


def table(story: Story, remedy: str = "") -> str:
    """`remedy` names the fix that would make the missing link."""
    numbers = {position: row + 1 for position, row in row_numbers(story).items()}
    heading = ["step", "line", *(f"{lane.block}, {lane.thread}" for lane in story.lanes), ""]
    body = [_cells(story, row, numbers) for row in rows(story)]
    lines = [f"Launch: {story.launch}", "", *_aligned(heading, body)]
    footnotes = list(_footnotes(story, numbers, remedy))
    return "\n".join([*lines, "", *footnotes] if footnotes else lines)


def _cells(story: Story, row: Sequence[int], numbers: Mapping[int, int]) -> list[str]:
    by_lane = {story.steps[position].lane: _action(story.steps[position]) for position in row}
    first = story.steps[row[0]]
    return [
        str(numbers[row[0]]),
        str(first.span.line) if first.span else "",
        *(by_lane.get(lane, "") for lane in range(len(story.lanes))),
        ", ".join(_remarks(first, numbers)),
    ]


def _action(step: Step) -> str:
    return f"{step.text} ({step.qualifiers})" if step.qualifiers else step.text


def _remarks(step: Step, numbers: Mapping[int, int]) -> Iterator[str]:
    if step.culprit:
        yield "<- stuck" if step.kind == "barrier" else "<- race"
    if step.reads_from is not None:
        yield f"reads from step {numbers[step.reads_from]}"


def _aligned(heading: list[str], body: list[list[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(heading, *body, strict=True)]
    rule = ["-" * width for width in widths[:-1]] + [""]
    for cells in (heading, rule, *body):
        yield "  ".join(cell.ljust(width) for cell, width in zip(cells, widths, strict=True)).rstrip()


def _footnotes(story: Story, numbers: Mapping[int, int], remedy: str) -> Iterator[str]:
    if story.missing_link:
        earlier, later = story.missing_link
        yield f"Missing link: nothing orders step {numbers[earlier]} before step {numbers[later]}."
    if remedy:
        yield f"Fix: {remedy}."
    if story.omitted:
        yield f"Not shown: {story.omitted}."
