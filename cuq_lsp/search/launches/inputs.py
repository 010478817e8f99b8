"""The arguments and buffer contents worth trying, each with a rank: a lower one is tried sooner."""

from collections.abc import Callable
from functools import cached_property
from itertools import product
from typing import NamedTuple

from cuq_lsp.kernel.dataflow import BufferValue, Source
from cuq_lsp.kernel.expr import Param
from cuq_lsp.kernel.floats import to_bits
from cuq_lsp.kernel.program import Space
from cuq_lsp.kernel.stmt import Assume, If, Loop, Stmt
from cuq_lsp.kernel.walk import expressions, statements, subexpressions
from cuq_lsp.search.launches import constants
from cuq_lsp.search.launches.requirements import Requirements
from cuq_lsp.search.machine.contents import RISING, ZEROES, Filling, Pattern
from cuq_lsp.search.machine.static_facts import StaticFacts

# An argument's value, given how many threads lie along the launch's longest axis.
_Size = Callable[[int], int]

_MOST_THRESHOLDS = 4
_ROOMY = 1 << 24
_MANY_TILES = 2_200  # more than 16 of 128 elements
_ONES = Pattern((1,))
_NEGATIVE = Pattern((-1, -3, -2))  # as unsigned, nearly every bit is set
_JUMBLED = Pattern((3, 2, 0, 5, 1, 1, 4))
_PATTERNS = (
    (ZEROES, 1),
    (_ONES, 1),
    (_NEGATIVE, 1),
    (RISING, 2),
    (_JUMBLED, 2),
    (Pattern((1000,), -1), 2),
    (Pattern((-1, 2, 1, -2)), 3),
    (Pattern((0,), 1), 3),
    (Pattern((1, 0)), 4),
)


def fixed(value: int) -> _Size:
    return lambda _: value


def ragged(threads: int) -> int:
    """Leaves a loop over the data one more round to run, in one thread."""
    return threads + 1


def _exact(threads: int) -> int:
    return threads


class Sizing(NamedTuple):
    """Every integer argument that steers takes the `usual` size, but for the `odd` one."""

    usual: _Size
    odd: int | None = None
    odd_size: _Size = ragged
    is_roomy: bool = False  # slices whose length is only checked are long enough for any likely index


class Inputs:
    def __init__(self, facts: StaticFacts) -> None:
        self._facts = facts
        params = facts.kernel.params
        steering = [index for index in range(len(params)) if Param(index) in facts.steering.values]
        following = Requirements(facts.kernel).least_lengths
        self.sizes = [
            index for index in steering if not (params[index].is_float or Param(index) in following)
        ]
        self._floats = [index for index in steering if params[index].is_float]
        self.usual_arguments = tuple(
            to_bits(1, each.bits) if each.is_float else int(not each.is_length) for each in params
        )
        # Flags, locks and counters are not data: they start at 0, or as the kernel requires.
        self.buffers = [
            index
            for index, buffer in enumerate(facts.kernel.buffers)
            if buffer.space is Space.GLOBAL
            and BufferValue(index) in facts.steering.values
            and index not in facts.flags
        ]

    def arguments(self, sizing: Sizing, threads: int) -> tuple[int, ...]:
        chosen = dict.fromkeys(self.sizes, sizing.usual(threads))
        if sizing.is_roomy:
            chosen |= dict.fromkeys(self._only_checked, _ROOMY)
        if sizing.odd is not None:
            chosen[sizing.odd] = sizing.odd_size(threads)
        return tuple(chosen.get(index, usual) for index, usual in enumerate(self.usual_arguments))

    @cached_property
    def sizings(self) -> list[tuple[Sizing, int]]:
        # An argument of a protocol often counts rounds, and each round multiplies the schedules.
        counts_rounds = bool(self.sizes) and any(map(self._is_synchronised_loop, self._facts.statements))
        found = [
            (Sizing(ragged), int(counts_rounds)),
            (Sizing(fixed(3)), int(not counts_rounds)),
            (Sizing(fixed(10)), 2 if counts_rounds else 5),
            (Sizing(_exact), 2),
            (Sizing(lambda threads: 4 * threads + 3), 2),
            (Sizing(fixed(1)), 4),
            (Sizing(lambda threads: 32 * threads), 5),
        ][: None if self.sizes else 1]
        if self._only_checked:
            found += [(Sizing(fixed(3), is_roomy=True), 1), (Sizing(ragged, is_roomy=True), 2)]
        for index in self.sizes if len(self.sizes) > 1 else ():
            found += [
                (Sizing(ragged, index, fixed(2)), 1),
                (Sizing(fixed(2), index, ragged), 2),
                (Sizing(ragged, index, fixed(1)), 3),
                (Sizing(fixed(1), index, ragged), 3),
                (Sizing(_exact, index, lambda threads: threads * threads + 1), 4),
            ]
        for index in self.sizes:
            near = (value + step for value in self._thresholds(Param(index)) for step in (0, 1))
            found += [(Sizing(ragged, index, fixed(value)), 3) for value in near if value > 0]
        for index, number in product(self._floats, (0, 1000, -1)):
            bits = to_bits(number, self._facts.kernel.params[index].bits)
            found.append((Sizing(ragged, index, fixed(bits)), 3))
        return found

    @cached_property
    def _only_checked(self) -> list[int]:
        """The 64-bit arguments that nothing but assumptions read."""
        others = (stmt for stmt in self._facts.statements if not isinstance(stmt, Assume))
        read = {part for stmt in others for expr in expressions(stmt) for part in subexpressions(expr)}
        params = self._facts.kernel.params
        return [index for index in self.sizes if params[index].bits == 64 and Param(index) not in read]

    def small_sizings(self) -> list[Sizing]:
        """Past one thread's share of a tile, and with each argument in turn the least."""
        several = self.sizes if len(self.sizes) > 1 else ()
        equal = [Sizing(fixed(size)) for size in (3, 10) if self.sizes]
        return [*equal, *(Sizing(fixed(10), index, fixed(2)) for index in several)]

    def lopsided_sizings(self) -> list[Sizing]:
        """Each argument in turn spans many tiles and the others one; then all span many."""
        several = self.sizes if len(self.sizes) > 1 else ()
        return [
            *(Sizing(fixed(10), index, fixed(_MANY_TILES)) for index in several),
            Sizing(fixed(_MANY_TILES)),
        ]

    def extreme_sizings(self) -> list[Sizing]:
        """An argument of zero, and loops that get past the kernel's constants."""
        return [
            *(Sizing(ragged, index, fixed(0)) for index in self.sizes),
            *(Sizing(fixed(limit + 2)) for limit in constants.limits(self._facts) if self.sizes),
        ]

    def filled_with(self, pattern: Pattern) -> Filling:
        return dict.fromkeys(self.buffers, pattern)

    @cached_property
    def usual_filling(self) -> Filling:
        """Indices rise, each buffer from its own start. Other data is jumbled, to take both branches."""
        indices = self._facts.behind_addresses(self._facts.accesses)
        return {
            buffer: Pattern((start,), 1) if BufferValue(buffer) in indices else _JUMBLED
            for start, buffer in enumerate(self.buffers, 1)
        }

    @cached_property
    def fillings(self) -> list[tuple[Filling, int]]:
        usual = self.usual_filling
        found = [(usual, 0), *((self.filled_with(pattern), rank) for pattern, rank in _PATTERNS if usual)]
        for buffer in usual:
            if len(usual) > 1:
                found += [({**usual, buffer: pattern}, 2) for pattern in (ZEROES, _ONES, _NEGATIVE)]
            for value in self._thresholds(BufferValue(buffer)):
                # Every thread on one side of the comparison, and then some on each.
                for steps, rank in (((0,), 2), ((1,), 2), ((-1,), 3), ((0, 0, 1, 1, -1, -1), 3)):
                    found.append(({**usual, buffer: Pattern(tuple(value + step for step in steps))}, rank))
        return found

    def _is_synchronised_loop(self, stmt: Stmt) -> bool:
        """Whether a loop has atomics that are scheduled, and a branch on an argument."""
        inner = list(statements(stmt.body)) if isinstance(stmt, Loop) else []
        branches = self._facts.flow.behind(*(each.condition for each in inner if isinstance(each, If)))
        return any(map(self._facts.is_scheduled, inner)) and any(Param(at) in branches for at in self.sizes)

    def _thresholds(self, source: Source) -> list[int]:
        return self._all_thresholds.get(source, [])[:_MOST_THRESHOLDS]

    @cached_property
    def _all_thresholds(self) -> dict[Source, list[int]]:
        return constants.thresholds(self._facts)
