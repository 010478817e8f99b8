"""Places in source files, counted as rustc counts them."""

from dataclasses import dataclass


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

    def touches(self, other: "Span") -> bool:
        """Whether the two overlap or share an end."""
        return (
            self.file == other.file
            and (self.line, self.column) <= (other.end_line, other.end_column)
            and (other.line, other.column) <= (self.end_line, self.end_column)
        )


@dataclass(frozen=True, order=True, slots=True)
class Edit:
    """Replaces a span. Line feeds in `text` become the file's own line ends when it is applied."""

    span: Span
    text: str
