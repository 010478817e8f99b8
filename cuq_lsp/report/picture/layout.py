"""Computes the pixel positions in a trace's diagram. Text is wrapped to fit, and never shrunk."""

import textwrap
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from cuq_lsp.report.findings import Fix, Trace
from cuq_lsp.report.picture.labels import caption, fix_labels
from cuq_lsp.report.picture.rows import rows

PADDING = 8  # between a block's edge and its cards, and between a card's edge and its text
LINE = 16
_ROW_GAP = 14
_MOST_LINES = 4  # of one text
# The widest usual advance of each kind of text, as the style sheet sets it.
_ADVANCES = {"who": 7.2, "action": 7.3, "caption": 6.2, "remedy": 6.9}

_COLUMN, _GUTTER = 224, 44
_STACK_WIDTH, _NARROWEST_CARD, _RAIL = 284, 168, 18


@dataclass(frozen=True)
class Card:
    position: int  # of its step
    x: int
    y: int
    width: int
    lines: tuple[tuple[str, str], ...]  # each with its kind of text

    @property
    def height(self) -> int:
        return len(self.lines) * LINE + 10


class Layout(ABC):
    """Each thread has a lane, sorted by block, and time runs down."""

    def __init__(self, trace: Trace, fix: Fix | None) -> None:
        self.trace = trace
        self._fixes = fix_labels(trace, fix)
        names = list(dict.fromkeys(thread.block for thread in trace.threads))
        order = sorted(range(len(trace.threads)), key=lambda thread: names.index(trace.threads[thread].block))
        self.columns = {thread: column for column, thread in enumerate(order)}
        self.cards: list[Card] = []
        self._levels: dict[int, int] = {}
        y = self.header
        for row in rows(trace):
            cards = list(self._cards(row, y))
            self.cards += cards
            self._levels |= dict.fromkeys(row, y + LINE + 5)
            y += max(card.height for card in cards) + _ROW_GAP
        self.height = y

    @property
    @abstractmethod
    def width(self) -> int: ...

    @property
    @abstractmethod
    def header(self) -> int:
        """The height above the first card."""

    @abstractmethod
    def lane(self, thread: int) -> int:
        """The x of its line."""

    @abstractmethod
    def route(self, source: int, target: int, track: int) -> list[tuple[int, int]]:
        """The corners of an arrow between two steps. Arrows on different tracks do not merge."""

    @abstractmethod
    def _cards(self, row: Sequence[int], y: int) -> Iterator[Card]: ...

    def point(self, position: int) -> tuple[int, int]:
        """Where a step lies on its lane."""
        return self.lane(self.trace.steps[position].thread), self._levels[position]

    def _card(self, row: Sequence[int], x: int, y: int, width: int, who: str = "") -> Card:
        step = self.trace.steps[row[0]]
        texts = {
            "who": who,
            "action": step.text,
            "caption": "\xa0· ".join(map(_unbroken, caption(self.trace, step))),
            "remedy": next(filter(None, map(self._fixes.get, row)), ""),
        }
        lines = tuple(
            (kind, line.replace("\xa0", " "))
            for kind, text in texts.items()
            for line in textwrap.wrap(
                text, int((width - 2 * PADDING) / _ADVANCES[kind]), max_lines=_MOST_LINES, placeholder="…"
            )
        )
        return Card(row[0], x, y, width, lines)


class Columns(Layout):
    """For a wide pane: each card lies on its lane."""

    header = 58

    @staticmethod
    def width_of(lanes: int) -> int:
        return lanes * (_COLUMN + _GUTTER) - _GUTTER + 2 * (PADDING + 1)

    @property
    def width(self) -> int:
        return self.width_of(len(self.columns))

    def lane(self, thread: int) -> int:
        return 1 + PADDING + self.columns[thread] * (_COLUMN + _GUTTER) + _COLUMN // 2

    def blocks(self) -> Iterator[tuple[str, int, int]]:
        """The name and the two sides of each."""
        for name, threads in groupby(self.columns, key=lambda thread: self.trace.threads[thread].block):
            lanes, reach = list(map(self.lane, threads)), _COLUMN // 2 + PADDING
            yield name, lanes[0] - reach, lanes[-1] + reach

    def route(self, source: int, target: int, track: int) -> list[tuple[int, int]]:
        """Sideways, down a gutter and sideways again. Each row holds one card, so it crosses none."""
        (start_x, start_y), (end_x, end_y) = self.point(source), self.point(target)
        across, shift = (1 if start_x < end_x else -1), (8 if track else -8)
        start_x, end_x = start_x + across * _COLUMN // 2, end_x - across * _COLUMN // 2
        gutter = end_x - across * (18 + 8 * track)
        corners = (start_x, start_y), (gutter, start_y), (gutter, end_y), (end_x, end_y)
        return [(x, y + shift) for x, y in corners]

    def _cards(self, row: Sequence[int], y: int) -> Iterator[Card]:
        for position in row:
            left = self.lane(self.trace.steps[position].thread) - _COLUMN // 2
            yield self._card([position], left, y, _COLUMN)


class Stack(Layout):
    """For a narrow pane: the lanes are thin rails, and the cards stand in one column beside them."""

    @property
    def width(self) -> int:
        return max(_STACK_WIDTH, self._rails + _NARROWEST_CARD)

    @property
    def header(self) -> int:
        return len(self.columns) * (LINE + 2) + _ROW_GAP

    def lane(self, thread: int) -> int:
        return PADDING + self.columns[thread] * self._spacing

    def route(self, source: int, target: int, track: int) -> list[tuple[int, int]]:
        (start_x, start_y), (end_x, end_y) = self.point(source), self.point(target)
        if track:
            return [(start_x, start_y), (end_x, end_y - 5)]
        across = 1 if start_x < end_x else -1
        turn = end_x - across * _RAIL // 2
        return [(start_x, start_y), (turn, start_y), (turn, end_y - LINE), (end_x - across * 3, end_y - 4)]

    @property
    def _spacing(self) -> int:
        return 2 * _RAIL if len(self.columns) <= 2 else _RAIL

    @property
    def _rails(self) -> int:
        return PADDING + (len(self.columns) - 1) * self._spacing + _RAIL

    def _cards(self, row: Sequence[int], y: int) -> Iterator[Card]:
        threads = [self.trace.threads[self.trace.steps[position].thread] for position in row]
        is_one_block = len({thread.block for thread in self.trace.threads}) == 1
        who = " and ".join(_unbroken(thread.name if is_one_block else thread.title) for thread in threads)
        yield self._card(row, self._rails, y, self.width - self._rails - 1, who)


def _unbroken(phrase: str) -> str:
    return phrase.replace(" ", "\xa0")
