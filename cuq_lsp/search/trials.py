"""Small natural launches and inputs, the likeliest to show a fault first."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from itertools import chain, islice, product
from math import prod

from cuq_lsp.kernel.expr import Param, Special
from cuq_lsp.kernel.floats import to_bits
from cuq_lsp.kernel.program import Extent, Launch, Space, Thread
from cuq_lsp.search import constants
from cuq_lsp.search.contents import ZEROES, Pattern
from cuq_lsp.search.facts import Facts
from cuq_lsp.search.flow import Held, Source
from cuq_lsp.search.program import Trial, launched
from cuq_lsp.search.requirements import BLOCK, GRID, Requirements

Shape = tuple[Extent, Extent]  # grid, then block
Patterns = Mapping[int, Pattern]
# Given how many threads lie along the longest axis: a value, and one for each argument that steers.
_Size = Callable[[int], int]
_Sizing = Callable[[int], Mapping[int, int]]

RISING = Pattern((1,), 1)
_ONES = Pattern((1,))
_JUMBLED = Pattern((3, 2, 0, 5, 1, 1, 4))
_PATTERNS = (
    (ZEROES, 1),
    (_ONES, 1),
    (RISING, 2),
    (_JUMBLED, 2),
    (Pattern((1000,), -1), 2),
    (Pattern((-1, 2, 1, -2)), 3),
    (Pattern((0,), 1), 3),
    (Pattern((1, 0)), 4),
)
# Blocks and threads along x, each with a rank: a lower one is tried sooner and with more inputs.
_SIZES = (((2, 2), 0), ((3, 8), 1), ((2, 64), 2), ((1, 5), 3), ((5, 1), 3), ((2, 256), 4), ((1, 1024), 5))
_SIZES_WITH_SCHEDULES = (
    ((2, 1), 0),
    ((1, 2), 0),
    ((3, 1), 1),
    ((2, 2), 1),
    ((1, 3), 2),
    ((2, 64), 2),
    ((4, 1), 3),
    ((3, 4), 3),
    ((6, 1), 4),
    ((2, 256), 5),
)
_MOST_THRESHOLDS = 4
_FAR = (0, 2**8, 2**16, 2**24)
_FEW_THREADS = (Thread(0, 0), Thread(0, 1), Thread(1, 0))


class Trials:
    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        params = enumerate(facts.kernel.params)
        steering = [(index, scalar) for index, scalar in params if Param(index) in facts.steering.values]
        self.sizing_arguments = [index for index, scalar in steering if not scalar.is_float]
        self._float_arguments = [index for index, scalar in steering if scalar.is_float]
        self.steering_buffers = [
            index
            for index, buffer in enumerate(facts.kernel.buffers)
            if buffer.space is Space.GLOBAL
            and Held(index) in facts.steering.values
            and index not in facts.synchronising
        ]
        self.usual_arguments = tuple(
            to_bits(1, each.bits) if each.is_float else 1 for each in facts.kernel.params
        )

    def natural(self, requirements: Requirements, patterns: Sequence[Patterns] = ()) -> Iterator[Trial]:
        """Only `patterns` are used if there are any."""
        seen = set()
        for trial in chain(
            () if patterns else self._openings(requirements), self._ranked(requirements, patterns)
        ):
            key = trial.launch, tuple(trial.patterns.items()), trial.focus
            if key not in seen:
                seen.add(key)
                yield trial

    def _openings(self, requirements: Requirements) -> Iterator[Trial]:
        """A fixed block may be so large that no ranked trial gets to the end of its run or schedules."""
        if not all(axis in requirements.pinned for axis in BLOCK):
            return
        if self._facts.has_schedules and not self._facts.meetings:
            for trial in islice(self._ranked(requirements, ()), 1):
                if prod(trial.launch.block) > len(_FEW_THREADS):
                    yield replace(trial, focus=launched(_FEW_THREADS, trial.launch))
        if self.sizing_arguments:
            yield from self.smallest(requirements)

    def _ranked(self, requirements: Requirements, patterns: Sequence[Patterns]) -> Iterator[Trial]:
        fillings = [(each, 0) for each in patterns] or self._fillings
        combinations = product(self._shapes(requirements), self._sizings, fillings)
        fit = cache(requirements.fit)
        for (shape, _), (sizing, _), (filling, _) in sorted(combinations, key=_rank):
            if (launch := fit(self._launch(shape, sizing))) is not None:
                yield Trial(launch, filling)

    def smallest(self, requirements: Requirements, blocks: int = 1) -> Iterator[Trial]:
        """A launch with little to do."""
        shape = requirements.fit_sizes(
            _spread(blocks, GRID, requirements, turned=False, flat=True), (2, 1, 1)
        )
        launch = shape and requirements.fit(
            self._launch(shape, lambda _: dict.fromkeys(self.sizing_arguments, 2))
        )
        if launch:
            yield Trial(launch, self._usual_filling)

    def extremes(self, requirements: Requirements) -> Iterator[Trial]:
        """Arguments of zero, loops that get past the kernel's constants, and threads far apart."""
        shapes = [shape for shape, _ in self._shapes(requirements)]
        sizings = [
            _sizing(self.sizing_arguments, _ragged, index, _constant(0)) for index in self.sizing_arguments
        ]
        sizings += [
            _sizing(self.sizing_arguments, _constant(2 + limit)) for limit in constants.limits(self._facts)
        ]
        for shape, sizing in product(shapes[:2], sizings):
            if launch := requirements.fit(self._launch(shape, sizing)):
                yield Trial(launch, self._usual_filling)
        if not self._facts.meetings and not self._facts.has_schedules:
            yield from self._far_apart(requirements)

    def _far_apart(self, requirements: Requirements) -> Iterator[Trial]:
        """Where an index that has been narrowed or made a float stops being exact."""
        shape = requirements.fit_sizes((2 * _FAR[-1] // 256, 1, 1), (256, 1, 1))
        launch = shape and requirements.fit(self._launch(shape, _sizing(self.sizing_arguments, _ragged)))
        if launch:
            focus = (
                Thread(*divmod(index + offset, prod(launch.block))) for index in _FAR for offset in (0, 1)
            )
            yield Trial(launch, self._usual_filling, launched(tuple(focus), launch))

    def filled_with(self, pattern: Pattern) -> Patterns:
        return dict.fromkeys(self.steering_buffers, pattern)

    def _launch(self, shape: Shape, sizing: _Sizing) -> Launch:
        grid, block = shape
        chosen = sizing(max(blocks * threads for blocks, threads in zip(grid, block, strict=True)))
        return Launch(
            grid, block, tuple(chosen.get(at, usual) for at, usual in enumerate(self.usual_arguments))
        )

    def _shapes(self, requirements: Requirements) -> list[tuple[Shape, int]]:
        shapes: dict[Shape, int] = {}
        for (blocks, threads), rank in _SIZES_WITH_SCHEDULES if self._facts.has_schedules else _SIZES:
            for turned in (False, True):
                grid = _spread(blocks, GRID, requirements, turned, self._facts.has_schedules)
                block = _spread(threads, BLOCK, requirements, turned, self._facts.has_schedules)
                if (shape := requirements.fit_sizes(grid, block)) is not None:
                    shapes.setdefault(shape, rank + 2 * turned)
        if len({block for _, block in shapes}) == 1:
            # The ranks told block sizes apart, and there is only one.
            return [(shape, position) for position, shape in enumerate(shapes)]
        return list(shapes.items())

    @cached_property
    def _sizings(self) -> list[tuple[_Sizing, int]]:
        arguments = self.sizing_arguments
        sizing = partial(_sizing, arguments)
        found = [(sizing(_ragged), 0)]
        if arguments:
            found += [
                (sizing(_constant(3)), 1),
                (sizing(_exact), 2),
                (sizing(lambda threads: 4 * threads + 3), 2),
            ]
            found += [(sizing(_constant(1)), 4), (sizing(lambda threads: 32 * threads), 5)]
        for index in arguments if len(arguments) > 1 else ():
            found += [(sizing(_ragged, index, _constant(2)), 1), (sizing(_constant(2), index, _ragged), 2)]
            found += [
                (sizing(_ragged, index, _constant(1)), 3),
                (sizing(_exact, index, lambda n: n * n + 1), 4),
            ]
        for index in arguments:
            for threshold in self._thresholds.get(Param(index), [])[:_MOST_THRESHOLDS]:
                near = (value for value in (threshold, threshold + 1) if value > 0)
                found += [(sizing(_ragged, index, _constant(value)), 3) for value in near]
        for index, number in product(self._float_arguments, (0, 1000, -1)):
            bits = to_bits(number, self._facts.kernel.params[index].bits)
            found.append((sizing(_ragged, index, _constant(bits)), 3))
        return found

    @cached_property
    def _usual_filling(self) -> Patterns:
        """Indices rise, each buffer from its own start. Other data is jumbled, to take both branches."""
        indices = self._facts.behind_addresses(self._facts.accesses)
        return {
            buffer: Pattern((start,), 1) if Held(buffer) in indices else _JUMBLED
            for start, buffer in enumerate(self.steering_buffers, 1)
        }

    @cached_property
    def _fillings(self) -> list[tuple[Patterns, int]]:
        usual = self._usual_filling
        found = [(usual, 0)]
        found += [(self.filled_with(pattern), rank) for pattern, rank in _PATTERNS if usual]
        for buffer in usual:
            if len(usual) > 1:
                found += [({**usual, buffer: each}, 2) for each in (ZEROES, _ONES)]
            for threshold in self._thresholds.get(Held(buffer), [])[:_MOST_THRESHOLDS]:
                near = Pattern(tuple(threshold + offset for offset in (0, 0, 1, 1, -1, -1)))
                found.append(({**usual, buffer: near}, 2))
        return found

    @cached_property
    def _thresholds(self) -> dict[Source, list[int]]:
        return constants.thresholds(self._facts)


def _sizing(
    arguments: list[int], usual: _Size, odd: int | None = None, value: _Size | None = None
) -> _Sizing:
    """Every argument takes the `usual` size, but for the `odd` one."""
    sizes = dict.fromkeys(arguments, usual) | ({} if odd is None or value is None else {odd: value})
    return lambda threads: {index: size(threads) for index, size in sizes.items()}


def _ragged(threads: int) -> int:
    return threads + 1


def _exact(threads: int) -> int:
    return threads


def _constant(value: int) -> _Size:
    return lambda _: value


def _rank(
    combination: tuple[tuple[Shape, int], tuple[_Sizing, int], tuple[Patterns, int]],
) -> tuple[int, int]:
    ((grid, block), shape_rank), (_, sizing_rank), (_, filling_rank) = combination
    return shape_rank + sizing_rank + filling_rank, prod(grid) * prod(block)


def _spread(
    size: int, axes: tuple[Special, ...], requirements: Requirements, turned: bool, flat: bool
) -> Extent:
    """`size` along the first free axis, or the last if `turned`; 2 along the others, or 1 if `flat`."""
    free = [axis.axis for axis in axes if axis not in requirements.pinned]
    extent = [1, 1, 1]
    for axis in free:
        extent[axis] = 1 if flat or size == 1 else 2
    if free:
        others = prod(extent) // extent[free[0]]
        extent[free[-1 if turned else 0]] = size if size < 64 else size // others
    return extent[0], extent[1], min(extent[2], 64)
