"""Moves a launch until it meets a kernel's assumptions, without a solver."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import islice
from math import lcm, prod

from cuq_lsp.kernel.evaluate import Leaf, evaluate
from cuq_lsp.kernel.expr import BLOCK, GRID, ZERO, Binary, Const, Expr, Op, Param, Special
from cuq_lsp.kernel.program import (
    MAX_BLOCK,
    MAX_BLOCK_THREADS,
    MAX_THREADS,
    Extent,
    Initially,
    Kernel,
    Launch,
)
from cuq_lsp.kernel.walk import conjuncts, subexpressions, substitute

Values = dict[Leaf, int]

_MOST_MOVES = 48  # of one leaf, for one broken condition
_MOST_COMBINED = 8  # values within that condition


class Requirements:
    def __init__(self, kernel: Kernel, extra: Iterable[Expr] = ()) -> None:
        self._kernel = kernel
        self._extra = tuple(extra)
        self.conditions = [part for whole in (*kernel.requires, *self._extra) for part in conjuncts(whole)]
        self.pinned: Values = dict(pin for condition in self.conditions for pin in _pins(condition))
        self.least_lengths = _least_lengths(kernel, self.conditions)
        # What is left to meet when each length follows the other arguments.
        self._independent = [substitute(condition, self.least_lengths) for condition in self.conditions]
        self._leaves = {condition: _leaves(condition) for condition in self._independent}
        self._of_sizes = [
            condition
            for condition, leaves in self._leaves.items()
            if not any(isinstance(leaf, Param) for leaf in leaves)
        ]

    def plus(self, *conditions: Expr) -> "Requirements":
        return Requirements(self._kernel, (*self._extra, *conditions))

    def admits(self, launch: Launch) -> bool:
        values = values_of(launch)
        return self._is_launchable(values) and all(holds(condition, values) for condition in self.conditions)

    def admits_sizes(self, grid: Extent, block: Extent) -> bool:
        return self.fit_sizes(grid, block) == (grid, block)

    def fit_sizes(self, grid: Extent, block: Extent) -> tuple[Extent, Extent] | None:
        """The nearest sizes that the assumptions on sizes alone allow."""
        values = self._repair(values_of(Launch(grid, block, ())), self._of_sizes)
        return None if values is None else (_extent(values, GRID), _extent(values, BLOCK))

    def fit(self, launch: Launch) -> Launch | None:
        """A nearby launch that the kernel admits. Arguments move before sizes do."""
        values = values_of(launch)
        for index, scalar in enumerate(self._kernel.params):
            values[Param(index)] = min(max(values.get(Param(index), 1), scalar.lowest), scalar.highest)
        if self.admits(given := launch_with(launch, values)):
            return given
        repaired = self._repair(values, self._independent)
        if repaired is None:
            return None
        fitted = launch_with(launch, repaired | self.lengths_for(repaired))
        return fitted if self.admits(fitted) else None

    def lengths_for(self, values: Values) -> Values:
        """The least that are allowed, of those lengths that only assumptions read."""
        return {
            length: evaluate(least, partial(_value, values))
            for length, least in self.least_lengths.items()
            if isinstance(length, Param)
        }

    def moved(self, launch: Launch, changes: Mapping[Leaf, int]) -> Launch:
        """A length that was the least allowed stays so."""
        before = values_of(launch)
        least = self.lengths_for(before)
        after = self.lengths_for(before | dict(changes))
        following = {length: after[length] for length in least if before[length] == least[length]}
        return launch_with(launch, following | dict(changes))

    def _repair(self, values: Values, conditions: list[Expr]) -> Values | None:
        values = values | self.pinned
        tried: set[tuple[Leaf, int]] = set()
        for _ in range(2 * len(conditions) + 1):
            broken = next((condition for condition in conditions if not holds(condition, values)), None)
            if broken is None:
                return values if self._is_launchable(values) else None
            moves = [move for move in self._moves(broken, values) if move not in tried]
            if not moves:
                return None
            leaf, value = min(moves, key=partial(self._cost, values, conditions))
            tried.add((leaf, values[leaf]))
            values[leaf] = value
        return None

    def _moves(self, broken: Expr, values: Values) -> Iterator[tuple[Leaf, int]]:
        seen = {evaluate(part, partial(_value, values)) for part in subexpressions(broken)}
        for leaf in self._leaves[broken]:
            if leaf in values and leaf not in self.pinned:
                near = (value for value in _nearby(values[leaf], seen) if self._in_range(leaf, value))
                mending = ((leaf, value) for value in near if holds(broken, values | {leaf: value}))
                yield from islice(mending, _MOST_MOVES)

    def _cost(self, values: Values, conditions: list[Expr], move: tuple[Leaf, int]) -> tuple[int, ...]:
        leaf, value = move
        moved = values | {leaf: value}
        broken = sum(not holds(each, moved) for each in conditions if leaf in self._leaves[each])
        change = value - values[leaf]
        return value <= 0, broken, isinstance(leaf, Special), change < 0, abs(change)

    def _in_range(self, leaf: Leaf, value: int) -> bool:
        if isinstance(leaf, Param):
            scalar = self._kernel.params[leaf.index]
            return scalar.lowest <= value <= scalar.highest
        return 0 < value <= (MAX_BLOCK[BLOCK.index(leaf)] if leaf in BLOCK else MAX_THREADS)

    def _is_launchable(self, values: Values) -> bool:
        block, grid = prod(_extent(values, BLOCK)), prod(_extent(values, GRID))
        in_range = all(self._in_range(leaf, value) for leaf, value in values.items())
        return in_range and block <= MAX_BLOCK_THREADS and block * grid <= MAX_THREADS


def can_all_hold(cells: Sequence[Initially]) -> bool:
    """Whether some memory starts with all of these values."""
    fills = [cell for cell in cells if cell.offset is None]
    period = lcm(*(fill.width for fill in fills))
    stated: dict[tuple[int, int], int] = {}
    for cell in cells:
        others = [fill for fill in fills if fill.buffer == cell.buffer]
        for offset in range(period) if cell.offset is None else range(cell.offset, cell.offset + cell.width):
            byte = cell.byte_at(offset)
            if stated.setdefault((cell.buffer, offset), byte) != byte:
                return False
            if any(fill.byte_at(offset) != byte for fill in others):
                return False
    return True


def values_of(launch: Launch) -> Values:
    arguments = ((Param(index), value) for index, value in enumerate(launch.arguments))
    return dict([*zip(BLOCK, launch.block, strict=True), *zip(GRID, launch.grid, strict=True), *arguments])


def launch_with(launch: Launch, changes: Mapping[Leaf, int]) -> Launch:
    values = values_of(launch) | dict(changes)
    arguments = tuple(values[Param(index)] for index in range(len(values) - len(BLOCK) - len(GRID)))
    return replace(launch, grid=_extent(values, GRID), block=_extent(values, BLOCK), arguments=arguments)


def holds(condition: Expr, values: Values) -> bool:
    return evaluate(condition, partial(_value, values)) != 0


def _value(values: Values, leaf: Leaf) -> int:
    """An index or a register counts as 0, as it does in `coq/Kernel/Launch.v`."""
    return values.get(leaf, 0)


def _extent(values: Values, leaves: tuple[Special, ...]) -> Extent:
    return values[leaves[0]], values[leaves[1]], values[leaves[2]]


def _nearby(current: int, seen: set[int]) -> list[int]:
    """Values that tend to satisfy a comparison, a divisibility or a test for a power of two."""
    few = sorted(seen, key=abs)[-_MOST_COMBINED:]
    sizes = {value for value in seen if value > 0}
    power = 1 << max(current - 1, 0).bit_length()
    bases = {
        *seen,
        *(-(-current // size) * size for size in sizes),
        *(value // size for value in few for size in sizes),
        *(value * current // size for value in few for size in sizes),
        *(current + first - second for first in few for second in few),
    }
    found = {1, power, power // 2, *(base + offset for base in bases for offset in (-1, 0, 1))}
    return sorted(found, key=lambda value: (value <= 0, abs(value - current), value))  # the best first


def _least_lengths(kernel: Kernel, conditions: list[Expr]) -> dict[Expr, Expr]:
    """For each length with a lower bound, its least value in terms of what has none."""
    lengths = [Param(index) for index, scalar in enumerate(kernel.params) if scalar.is_length]
    least: dict[Expr, Expr] = {}
    for length in lengths:
        stated = (bound for condition in conditions for bound in _lower_bounds(condition, length))
        bounds = [substitute(bound, least) for bound in stated]
        if usable := [bound for bound in bounds if length not in _leaves(bound)]:
            value = reduce(partial(Binary, Op.MAX), [ZERO, *usable])
            least = {other: substitute(each, {length: value}) for other, each in least.items()}
            least[length] = value
    return least


def _lower_bounds(condition: Expr, length: Param) -> Iterator[Expr]:
    match condition:
        case Binary(Op.EQ | Op.LE, bound, other) if other == length:
            yield bound
        case Binary(Op.EQ, other, bound) if other == length:
            yield bound
        case Binary(Op.LT, bound, other) if other == length:
            yield Binary(Op.ADD, bound, Const(1))


def _pins(condition: Expr) -> Iterator[tuple[Leaf, int]]:
    if isinstance(condition, Binary) and condition.op is Op.EQ:
        for leaf, value in ((condition.left, condition.right), (condition.right, condition.left)):
            if isinstance(value, Const) and isinstance(leaf, Param | Special) and leaf in _leaves(condition):
                yield leaf, value.value


def _leaves(condition: Expr) -> list[Leaf]:
    found = (part for part in subexpressions(condition) if isinstance(part, Param | Special))
    return [leaf for leaf in dict.fromkeys(found) if isinstance(leaf, Param) or leaf in (*BLOCK, *GRID)]
