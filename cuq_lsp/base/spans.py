"""Places in source files, counted as rustc counts them."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby, pairwise


@dataclass(frozen=True, order=True, slots=True)
class Span:
    """Lines and columns are 1-based and the end is exclusive.

    A column counts code points: a tab is 1 and a BOM is 0. Only a line feed ends a line.
    """

    file: str
    line: int
    column: int
    end_line: int
    end_column: int

    def contains(self, other: "Span") -> bool:
        return (
            self.file == other.file
            and (self.line, self.column) <= (other.line, other.column)
            and (other.end_line, other.end_column) <= (self.end_line, self.end_column)
        )

    def overlaps(self, other: "Span") -> bool:
        """Two that start at one point count even if empty, as the order of two insertions is arbitrary."""
        first, second = sorted((self, other))
        start = second.line, second.column
        return self.file == other.file and (
            start == (first.line, first.column) or start < (first.end_line, first.end_column)
        )


@dataclass(frozen=True, order=True, slots=True)
class Edit:
    """Replaces a span. Line feeds in `text` become the file's own line ends when it is applied."""

    span: Span
    text: str


def are_disjoint(edits: Iterable[Edit]) -> bool:
    """Whether they can be applied together. An edit that is given twice counts once."""
    return not any(first.span.overlaps(second.span) for first, second in pairwise(sorted(set(edits))))


def by_file(edits: Iterable[Edit]) -> dict[str, list[Edit]]:
    """Each file's edits, in the order of its text and without repeats."""
    ordered = sorted(set(edits))
    return {file: list(own) for file, own in groupby(ordered, lambda edit: edit.span.file)}
