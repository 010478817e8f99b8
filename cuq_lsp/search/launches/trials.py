"""Small natural launches with their inputs, the likeliest to show a fault first."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property
from itertools import chain, islice, product
from math import prod

from cuq_lsp.kernel.expr import BLOCK, GRID, Binary, Const, Expr, Op, Special
from cuq_lsp.kernel.program import MAX_BLOCK, WARP_SIZE, Extent, Launch, Thread
from cuq_lsp.search.launches import constants, pipelines
from cuq_lsp.search.launches.inputs import Inputs, Sizing, fixed, ragged
from cuq_lsp.search.launches.requirements import Requirements, launch_with
from cuq_lsp.search.machine.contents import Filling
from cuq_lsp.search.machine.program import Trial, launched
from cuq_lsp.search.machine.static_facts import StaticFacts

Shape = tuple[Extent, Extent]  # grid, then block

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
_HIGHEST_RANK = 20
_LARGE = 64
_WIDE_GRID = 256
_SMALL_FACTOR, _LARGE_FACTOR = 9, 256
_FEW_THREADS = (Thread(0, 0), Thread(0, 1), Thread(1, 0))
# Where an index that has been narrowed, or made a float, stops being exact.
_FAR_APART = (0, 2**8, 2**16, 2**24)
_FAR_SHAPE: Shape = ((2**17, 1, 1), (256, 1, 1))


class TrialGenerator:
    """Each meets the requirements."""

    def __init__(self, facts: StaticFacts, inputs: Inputs, requirements: Requirements) -> None:
        self._facts = facts
        self._inputs = inputs
        self._requirements = requirements
        self._fit = cache(requirements.fit)

    def natural(self, fillings: Sequence[Filling] = ()) -> Iterator[Trial]:
        """Only these `fillings` are used, if there are any."""
        seen = set()
        ranked = self._ranked([(filling, 0) for filling in fillings] or self._inputs.fillings)
        for trial in chain(() if fillings else self._openings(), ranked):
            key = trial.launch, tuple(trial.patterns.items()), trial.focus
            if key not in seen:
                seen.add(key)
                yield trial

    def smallest(self, blocks: int = 1, size: int = 2) -> Iterator[Trial]:
        """A launch with little to do."""
        grid = self._spread(blocks, GRID, along=0, flat=True)
        return self._trial(self._requirements.fit_sizes(grid, (2, 1, 1)), Sizing(fixed(size)))

    def small_first(self) -> Iterator[Trial]:
        """Arguments that leave a large fixed block little to do, with a grid that has room, then the rest."""
        for shape, _ in self._shapes[:1]:
            for sizing in self._inputs.small_sizings():
                yield from self._trial(shape, sizing)
        yield from self.natural()

    def last_block(self) -> Iterator[Trial]:
        """Its loops make several trips, even those that run only up to the block's own index."""
        for shape, _ in self._shapes[:1]:
            for trial in self._trial(shape, Sizing(ragged)):
                block, ranks = prod(trial.launch.grid) - 1, replace(trial, is_thinned=True).ranks
                yield replace(trial, focus=tuple(Thread(block, rank) for rank in ranks))

    def wide(self) -> Iterator[Trial]:
        """A kernel that hands out its tiles in groups may go wrong only from the second group on."""
        grids = (self._spread(_WIDE_GRID, GRID, along, flat=False) for along in (0, -1))
        for grid, sizing in product(dict.fromkeys(grids), self._inputs.lopsided_sizings()):
            for trial in self._trial(self._requirements.fit_sizes(grid, (2, 1, 1)), sizing):
                yield replace(trial, most_threads=_WIDE_GRID * prod(trial.launch.block))

    def fixed_factors(self) -> Iterator[tuple[Expr, ...]]:
        """Conditions that fix each stride: at unequal small values both ways round, then at a large one."""
        factors = [each for each in constants.factors(self._facts) if each not in self._requirements.pinned]
        rising = [_SMALL_FACTOR + 2 * position for position in range(len(factors))]
        choices = (rising, rising[::-1], [_LARGE_FACTOR] * len(factors))
        near = (
            self._requirements.fit(launch_with(trial.launch, dict(zip(factors, values, strict=True))))
            for trial in (self.smallest() if factors else ())
            for values in choices
        )
        yield from dict.fromkeys(
            tuple(Binary(Op.EQ, each, Const(launch.arguments[each.index])) for each in factors)
            for launch in near
            if launch
        )

    def extremes(self) -> Iterator[Trial]:
        for (shape, _), sizing in product(self._shapes[:2], self._inputs.extreme_sizings()):
            yield from self._trial(shape, sizing)
        if self._facts.meetings or self._facts.has_schedules:
            return
        for trial in self._trial(self._requirements.fit_sizes(*_FAR_SHAPE), Sizing(ragged)):
            size = prod(trial.launch.block)
            focus = tuple(Thread(*divmod(index + step, size)) for index in _FAR_APART for step in (0, 1))
            yield replace(trial, focus=launched(focus, trial.launch))

    def pipelines(self) -> Iterator[Trial]:
        """The least grid, with each number of trips that an asynchronous pipeline could mistake."""
        units = pipelines.trip_units(self._facts)
        shape = self._requirements.fit_sizes((self._facts.kernel.cluster, 1, 1), (2 * WARP_SIZE, 1, 1))
        if shape is None or not self._facts.is_asynchronous:
            return
        usual = dict(enumerate(self._inputs.arguments(Sizing(ragged), max(shape[1]))))
        launches = (
            usual | {index: unit * (trips if index == deep else 2) for index, unit in units.items()}
            for trips in pipelines.trip_counts(self._facts)
            for deep in units or [None]
        )
        fitted = (self._fit(Launch(*shape, tuple(arguments.values()))) for arguments in launches)
        yield from (Trial(launch, self._inputs.usual_filling) for launch in dict.fromkeys(fitted) if launch)

    def many_blocks(self) -> Iterator[Trial]:
        """Protocols with several levels need more blocks than one group holds."""
        for group in constants.block_groups(self._facts) if self._facts.has_schedules else ():
            grid = self._spread(group + 2, GRID, along=0, flat=True)
            for trial in self._trial(self._requirements.fit_sizes(grid, (1, 1, 1)), Sizing(ragged)):
                yield trial.widened()

    def _openings(self) -> Iterator[Trial]:
        """A fixed block may be so large that no ranked trial gets to the end of its run or schedules."""
        if not all(axis in self._requirements.pinned for axis in BLOCK):
            return
        if self._facts.has_schedules and not self._facts.meetings:
            for trial in islice(self._ranked(self._inputs.fillings), 1):
                if prod(trial.launch.block) > len(_FEW_THREADS):
                    yield replace(trial, focus=launched(_FEW_THREADS, trial.launch))
        if self._inputs.sizes:
            yield from self.smallest()

    def _ranked(self, fillings: list[tuple[Filling, int]]) -> Iterator[Trial]:
        """By the sum of the three ranks, and then by the number of threads."""
        shapes = sorted(self._shapes, key=lambda ranked: prod(chain(*ranked[0])))
        for total, (shape, shape_rank) in product(range(_HIGHEST_RANK + 1), shapes):
            for sizing, sizing_rank in self._inputs.sizings if shape_rank <= total else ():
                for filling, filling_rank in fillings:
                    if shape_rank + sizing_rank + filling_rank == total:
                        yield from self._trial(shape, sizing, filling)

    def _trial(self, shape: Shape | None, sizing: Sizing, filling: Filling | None = None) -> Iterator[Trial]:
        """One, or none if the requirements are not met nearby."""
        if shape is not None:
            longest = max(blocks * threads for blocks, threads in zip(*shape, strict=True))
            if launch := self._fit(Launch(*shape, self._inputs.arguments(sizing, longest))):
                yield Trial(launch, self._inputs.usual_filling if filling is None else filling)

    @cached_property
    def _shapes(self) -> list[tuple[Shape, int]]:
        flat = self._facts.has_schedules
        shapes: dict[Shape, int] = {}
        for (sizes, rank), along in product(_SIZES_WITH_SCHEDULES if flat else _SIZES, (0, -1, 1)):
            grid, block = (
                self._spread(*each, along, flat) for each in zip(sizes, (GRID, BLOCK), strict=True)
            )
            if shape := self._requirements.fit_sizes(grid, block):
                shapes.setdefault(shape, rank + 2 * abs(along))
        if len({block for _, block in shapes}) == 1:
            # The ranks told block sizes apart, and there is only one.
            return [(shape, position) for position, shape in enumerate(shapes)]
        return list(shapes.items())

    def _spread(self, size: int, axes: tuple[Special, ...], along: int, flat: bool) -> Extent:
        """`size` along the free axis at this position; 2 along the others, or 1 if `flat`."""
        free = [axis.axis for axis in axes if axis not in self._requirements.pinned]
        extent = [2 if axis in free and size > 1 and not flat else 1 for axis in range(3)]
        if free:
            others = prod(extent) // extent[free[0]]
            extent[free[along % len(free)]] = size if size < _LARGE else size // others
        return extent[0], extent[1], min(extent[2], MAX_BLOCK[2])
