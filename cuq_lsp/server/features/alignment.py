"""Following a stretch of the text that was checked into the text as it is now."""

import difflib
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate

_MOST_LINES_COMPARED = 2000  # difflib is quadratic; in a larger change only the two ends are followed

_Block = tuple[int, int, int]  # its start in the old text, its start in the new text, and its length


class Alignment:
    def __init__(self, old: str, new: str) -> None:
        self._blocks = [(0, 0, len(old))] if old == new else _merged(_unchanged(old, new))
        self._starts = [block[0] for block in self._blocks]

    def follow(self, start: int, end: int) -> tuple[int, int] | None:
        """The new offsets of a stretch, unless something inside it was edited."""
        index = bisect_right(self._starts, start) - 1
        if index < 0:
            return None
        old, new, length = self._blocks[index]
        return (start - old + new, end - old + new) if end <= old + length else None


def _unchanged(old: str, new: str) -> Iterator[_Block]:
    old_lines, new_lines = old.splitlines(keepends=True), new.splitlines(keepends=True)
    old_starts, new_starts = ([0, *accumulate(map(len, lines))] for lines in (old_lines, new_lines))
    for old_run, new_run, equal in _runs(old_lines, new_lines):
        a, b = old_starts[old_run.start], new_starts[new_run.start]
        if equal:
            yield a, b, old_starts[old_run.stop] - a
        elif len(old_run) == len(new_run):
            for i, j in zip(old_run, new_run, strict=True):
                yield from _common_ends(old_lines[i], new_lines[j], old_starts[i], new_starts[j])
        else:
            yield from _common_ends(
                old[a : old_starts[old_run.stop]], new[b : new_starts[new_run.stop]], a, b
            )


def _runs(old: list[str], new: list[str]) -> Iterator[tuple[range, range, bool]]:
    """Runs of lines that correspond, and whether they are equal."""
    head = _shared_length(old, new)
    tail = _shared_length(old[head:][::-1], new[head:][::-1])
    old_end, new_end = len(old) - tail, len(new) - tail
    yield range(head), range(head), True
    if max(old_end, new_end) - head <= _MOST_LINES_COMPARED:
        matcher = difflib.SequenceMatcher(None, old[head:old_end], new[head:new_end])
        for tag, i, i_end, j, j_end in matcher.get_opcodes():
            yield range(head + i, head + i_end), range(head + j, head + j_end), tag == "equal"
    yield range(old_end, len(old)), range(new_end, len(new)), True


def _shared_length(old: Sequence[str], new: Sequence[str]) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(old), len(new)))


def _common_ends(old: str, new: str, old_start: int, new_start: int) -> Iterator[_Block]:
    head = _shared_length(old, new)
    tail = _shared_length(old[head:][::-1], new[head:][::-1])
    yield old_start, new_start, head
    yield old_start + len(old) - tail, new_start + len(new) - tail, tail


def _merged(blocks: Iterator[_Block]) -> list[_Block]:
    merged: list[_Block] = []
    for old, new, length in blocks:
        if merged and (old, new) == (merged[-1][0] + merged[-1][2], merged[-1][1] + merged[-1][2]):
            merged[-1] = (merged[-1][0], merged[-1][1], merged[-1][2] + length)
        elif length:
            merged.append((old, new, length))
    return merged
