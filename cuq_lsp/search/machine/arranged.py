"""Distinct or sorted elements that keep close to a pattern, and to the cells that a launch gives."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import accumulate

from cuq_lsp.kernel.evaluate import wrap
from cuq_lsp.kernel.program import Arranged, Arrangement, Elements, Initially, Scalar
from cuq_lsp.search.machine.points import Halt, Stop

_Sequence = Callable[[int], int]  # from an index to its element


def arranged_elements(
    stated: Sequence[Arrangement], values: Sequence[int], step: int, cells: Sequence[Initially]
) -> dict[Elements, _Sequence]:
    """`values` and `step` are a pattern's. Of two cells that cannot both stay, the later does."""
    found = {}
    for of in dict.fromkeys(each.elements for each in stated):
        is_distinct, is_sorted = (
            Arrangement(how, of) in stated for how in (Arranged.DISTINCT, Arranged.SORTED)
        )
        given = _given(of, reversed(cells))
        if is_sorted:
            sequence = _sorted(_rising(values, step, int(is_distinct)), given, int(is_distinct))
        else:
            sequence = _distinct(_unequal(values, step, of.signed), given)
        found[of] = _within_type(sequence, Scalar(8 * of.width, of.signed))
    return found


def _given(of: Elements, cells: Iterable[Initially]) -> Iterator[tuple[int, int]]:
    for cell in cells:
        if cell.offset is not None and cell.width == of.width and cell.offset % of.stride == of.first:
            yield cell.offset // of.stride, wrap(8 * of.width, of.signed, cell.value)


def _within_type(sequence: _Sequence, scalar: Scalar) -> _Sequence:
    """The buffer ends where the type runs out of values."""

    @cache
    def element_at(index: int) -> int:
        if not scalar.lowest <= (element := sequence(index)) <= scalar.highest:
            raise Halt(Stop.OUT_OF_RANGE, None)
        return element

    return element_at


def _rising(values: Sequence[int], step: int, least_gap: int) -> _Sequence:
    """A pattern that does not rise gives the gaps instead, as row lengths give a sparse matrix's offsets."""
    if len(values) == 1 and step > 0:
        return lambda index: max(values[0], 0) + step * index
    *sums, total = accumulate((max(abs(value), least_gap) for value in values), initial=0)
    return lambda index: index // len(sums) * total + sums[index % len(sums)]


def _sorted(sequence: _Sequence, cells: Iterable[tuple[int, int]], least_gap: int) -> _Sequence:
    indices: list[int] = []
    given: dict[int, int] = {}

    def clamped(index: int, element: int) -> int:
        at = bisect_left(indices, index)
        for below in indices[max(at - 1, 0) : at]:
            element = max(element, given[below] + least_gap * (index - below))
        for above in indices[at : at + 1]:
            element = min(element, given[above] - least_gap * (above - index))
        return element

    for index, element in cells:
        if index not in given and clamped(index, element) == element:
            indices.insert(bisect_left(indices, index), index)
            given[index] = element
    return lambda index: given[index] if index in given else clamped(index, sequence(index))


def _unequal(values: Sequence[int], step: int, signed: bool) -> _Sequence:
    """A pattern that repeats itself is replaced by its ranks, which permute each cycle."""
    if len(values) == 1 and step > 0:
        return lambda index: max(values[0], 0) + step * index
    order = sorted(range(len(values)), key=values.__getitem__)

    def element_at(index: int) -> int:
        cycle, position = divmod(index, len(values))
        is_padding = signed and values[position] < 0
        return values[position] if is_padding else cycle * len(values) + order.index(position)

    return element_at


def _distinct(sequence: _Sequence, cells: Iterable[tuple[int, int]]) -> _Sequence:
    given: dict[int, int] = {}
    holders: dict[int, int] = {}
    for index, element in cells:
        if index not in given and element not in holders:
            given[index] = element
            holders |= {element: index} if element >= 0 else {}

    def element_at(index: int) -> int:
        if index in given:
            return given[index]
        while (element := sequence(index)) in holders:  # takes the value that its holder gave up
            index = holders[element]
        return element

    return element_at
