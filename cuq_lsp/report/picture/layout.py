"""Computes the pixel positions of the columns, boxes and arrows in a trace's diagram."""

from dataclasses import dataclass
from itertools import groupby

from cuq_lsp.report.findings import Trace, TraceStep
from cuq_lsp.report.picture.rows import row_numbers

CARD_HEIGHT = 42
PADDING = 12  # between a block's edge and its cards, and between a card's edge and its text
HEADER = 58
_ROW = 54
_GUTTER = 60
_CHARACTER = 7.3  # the advance of a 12 px monospace font
_FEWEST_CHARACTERS, _MOST_CHARACTERS = 22, 40


@dataclass(frozen=True)
class Route:
    """An arrow that leaves a card sideways, runs down a gutter and enters another card sideways.

    Each row holds one card, so it crosses none.
    """

    start_x: int
    start_y: int
    gutter_x: int
    end_x: int
    end_y: int


class Layout:
    """Threads are columns, sorted by block, and time runs down."""

    def __init__(self, trace: Trace, label: str) -> None:
        self._steps = trace.steps
        self._rows = row_numbers(trace)
        names = list(dict.fromkeys(thread.block for thread in trace.threads))
        order = sorted(range(len(trace.threads)), key=lambda thread: names.index(trace.threads[thread].block))
        self._columns = {thread: column for column, thread in enumerate(order)}
        self.blocks = {
            name: list(threads)
            for name, threads in groupby(order, key=lambda thread: trace.threads[thread].block)
        }
        longest = max([len(label), *(max(len(step.text), len(caption(step))) for step in trace.steps)])
        self._characters = min(max(longest, _FEWEST_CHARACTERS), _MOST_CHARACTERS)
        self.card_width = round(self._characters * _CHARACTER) + 2 * PADDING
        self.width = len(order) * (self.card_width + _GUTTER) - _GUTTER + 2 * (PADDING + 1)
        self.height = HEADER + (max(self._rows.values(), default=0) + 1) * _ROW + 2

    def left(self, thread: int) -> int:
        return 1 + PADDING + self._columns[thread] * (self.card_width + _GUTTER)

    def middle(self, thread: int) -> int:
        return self.left(thread) + self.card_width // 2

    def right(self, thread: int) -> int:
        return self.left(thread) + self.card_width

    def top(self, position: int) -> int:
        return HEADER + self._rows[position] * _ROW

    def fit(self, text: str) -> str:
        return text if len(text) <= self._characters else text[: self._characters - 1] + "…"

    def route(self, source: int, target: int, inset: int, shift: int) -> Route:
        """It runs down `inset` pixels away from the target, and `shift` moves both of its ends down."""
        start, end = self._steps[source].thread, self._steps[target].thread
        start_y, end_y = (self.top(position) + CARD_HEIGHT // 2 + shift for position in (source, target))
        if self._columns[start] < self._columns[end]:
            return Route(self.right(start), start_y, self.left(end) - inset, self.left(end), end_y)
        return Route(self.left(start), start_y, self.right(end) + inset, self.right(end), end_y)


def caption(step: TraceStep) -> str:
    """The small print of a card."""
    operation = f"{step.kind} {step.qualifiers}".strip()
    return f"{operation} · line {step.span.line}" if step.span else operation


def badge(step: TraceStep) -> str:
    """What is wrong at a step of the violation."""
    words = {"barrier": "stuck", "loop": "stuck", "fail": "fault", "undefined": "unset", "use": "used"}
    return words.get(step.kind, "race")
