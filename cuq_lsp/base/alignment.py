"""Maps positions between two versions of a text, by the stretches that they have in common."""

import difflib
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise

from cuq_lsp.base.spans import Edit
from cuq_lsp.base.text import offsets, span_between

_MOST_LINES_COMPARED = 2000  # difflib is quadratic; in a larger change only the two ends are followed

_Block = tuple[int, int, int]  # its start in the old text, its start in the new text, and its length


class Alignment:
    def __init__(self, old: str, new: str, edits: Sequence[Edit] = ()) -> None:
        """Given the edits that made `new`, in order, it compares only what they replaced."""
        self._old, self._new = old, new
        blocks = _around(old, edits) if edits else _unchanged(old, new)
        self._blocks = [(0, 0, len(old))] if old == new else _merged(blocks)

    def follow(self, start: int, end: int) -> tuple[int, int] | None:
        """The new offsets of a stretch, unless something inside it was edited."""
        index = bisect_right(self._blocks, start, key=lambda block: block[0]) - 1
        if index < 0:
            return None
        old, new, length = self._blocks[index]
        return (start - old + new, end - old + new) if end <= old + length else None

    def origin(self, offset: int) -> int:
        """Where a character of the new text was. One that was added counts as the start of its change."""
        index = bisect_right(self._blocks, offset, key=lambda block: block[1]) - 1
        old, new, length = self._blocks[index] if index >= 0 else (0, 0, 0)
        return old + min(offset - new, length)

    def edits(self, file: str) -> Iterator[Edit]:
        """Those that turn the old text into the new."""
        blocks = [(0, 0, 0), *self._blocks, (len(self._old), len(self._new), 0)]
        for (old, new, length), (old_end, new_end, _) in pairwise(blocks):
            if (old + length, new + length) != (old_end, new_end):
                span = span_between(file, self._old, old + length, old_end)
                yield Edit(span, self._new[new + length : new_end])


def common_ends(old: Sequence[str], new: Sequence[str]) -> tuple[int, int]:
    """How many items the two share at their start, and then how many at their end."""
    head = _shared_length(old, new)
    return head, _shared_length(old[head:][::-1], new[head:][::-1])


def _around(old: str, edits: Sequence[Edit]) -> Iterator[_Block]:
    done = shift = 0
    for edit in edits:
        start, end = offsets(old, edit.span)
        yield done, done + shift, start - done
        yield from (
            (start + a, start + shift + b, size) for a, b, size in _unchanged(old[start:end], edit.text)
        )
        done, shift = end, shift + len(edit.text) - (end - start)
    yield done, done + shift, len(old) - done


def _unchanged(old: str, new: str) -> Iterator[_Block]:
    old_lines, new_lines = old.splitlines(keepends=True), new.splitlines(keepends=True)
    old_starts, new_starts = ([0, *accumulate(map(len, lines))] for lines in (old_lines, new_lines))
    for old_run, new_run, equal in _runs(old_lines, new_lines):
        a, b = old_starts[old_run.start], new_starts[new_run.start]
        if equal:
            yield a, b, old_starts[old_run.stop] - a
        elif len(old_run) == len(new_run):
            for i, j in zip(old_run, new_run, strict=True):
                yield from _end_blocks(old_lines[i], new_lines[j], old_starts[i], new_starts[j])
        else:
            yield from _end_blocks(old[a : old_starts[old_run.stop]], new[b : new_starts[new_run.stop]], a, b)


def _runs(old: list[str], new: list[str]) -> Iterator[tuple[range, range, bool]]:
    """Runs of lines that correspond, and whether they are equal."""
    head, tail = common_ends(old, new)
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


def _end_blocks(old: str, new: str, old_start: int, new_start: int) -> Iterator[_Block]:
    head, tail = common_ends(old, new)
    yield old_start, new_start, head
    yield old_start + len(old) - tail, new_start + len(new) - tail, tail


def _merged(blocks: Iterable[_Block]) -> list[_Block]:
    merged: list[_Block] = []
    for old, new, length in blocks:
        if merged and (old, new) == (merged[-1][0] + merged[-1][2], merged[-1][1] + merged[-1][2]):
            merged[-1] = (merged[-1][0], merged[-1][1], merged[-1][2] + length)
        elif length:
            merged.append((old, new, length))
    return merged
