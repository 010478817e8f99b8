"""Sample launches of one cluster, with the phase that each signal and wait was about."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property
from typing import NamedTuple, TypeVar

from cuq_lsp.kernel import stmt as s
from cuq_lsp.kernel.expr import Geometry
from cuq_lsp.kernel.program import Launch
from cuq_lsp.prove.arith.decide import Arithmetic, Model
from cuq_lsp.prove.arith.terms import Term
from cuq_lsp.prove.asynchronous.skeleton import Loaded, Skeleton, Trace, synchronises
from cuq_lsp.prove.asynchronous.streams import (
    BLOCK_MEETINGS,
    CLUSTER_ARRIVALS,
    CLUSTER_WAITS,
    Streams,
    recall_keys,
)
from cuq_lsp.prove.phases.context import ProofContext
from cuq_lsp.prove.phases.failure import Counterexample
from cuq_lsp.prove.phases.generator import Description, SymbolicResult
from cuq_lsp.prove.phases.slicing import Slicer
from cuq_lsp.search.gate_state import Gate, GateState

# For the innermost loop. The longest goes twice round a ring of nine stages, and one of them is odd.
_TRIPS = (1, 3, 20)
_OUTER_TRIPS = 2
_USUAL_THREADS = 64
_FEW_COHORTS = 5
_Item = TypeVar("_Item")
_Key = TypeVar("_Key", bound=Hashable)


class Use(NamedTuple):
    """A step of a trace at a gate."""

    trace: Trace
    at: int
    site: int
    operation: s.GateOperation
    gate: Gate
    phase: int


def grouped(items: Iterable[_Item], key: Callable[[_Item], _Key]) -> dict[_Key, list[_Item]]:
    groups: dict[_Key, list[_Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


class Sample:
    def __init__(
        self, skeleton: Skeleton, streams: Streams, launch: Launch, loaded: Loaded, blocks: range, choice: int
    ) -> None:
        self._sites, self.blocks = streams.sites, blocks
        self.traces = [each for block in blocks for each in skeleton.traces(launch, loaded, block, choice)]
        self.by_thread = {(trace.block, rank): trace for trace in self.traces for rank in trace.ranks}
        self.uses: dict[tuple[Trace, int], Use] = {}
        self._gates: dict[Gate, GateState] = defaultdict(GateState)
        self._own_phase: dict[tuple[Trace, Gate], int] = {}
        self._next = dict.fromkeys(self.traces, 0)
        while sum(map(self._advance, self.traces)):
            pass

    def most_trips(self, loop: int) -> int:
        return max((v.trips for trace in self.traces for v in trace.visits if v.loop == loop), default=0)

    def _advance(self, trace: Trace) -> int:
        """Until it must wait. Gives the number of steps."""
        start = self._next[trace]
        while self._next[trace] < len(trace.steps) and self._passes(trace, self._next[trace]):
            self._next[trace] += 1
        return self._next[trace] - start

    def _passes(self, trace: Trace, at: int) -> bool:
        match trace.steps[at]:
            case _, s.Meet(mask=None), _:
                own = [each for each in self.traces if each.block == trace.block]
                return self._have_come(own, BLOCK_MEETINGS, trace.count(self._sites[BLOCK_MEETINGS], at))
            case _, s.Operate(operation=s.ClusterWait()), _:
                return self._have_come(
                    self.traces, CLUSTER_ARRIVALS, trace.count(self._sites[CLUSTER_WAITS], at)
                )
            case site, s.Operate(operation=operation), operands if isinstance(operation, s.GateOperation):
                gate = Gate(operation.buffer, trace.block + operands[0], operands[1])
                phase = self._operate(trace, operation, gate, *operands[2:])
                if phase is not None:
                    self.uses[trace, at] = Use(trace, at, site, operation, gate, phase)
                return phase is not None
        return True

    def _have_come(self, traces: Sequence[Trace], stream: int, number: int) -> bool:
        return all(
            each.count(self._sites[stream], self._next[each] + 1) > number
            or self._next[each] == len(each.steps)
            for each in traces
        )

    def _operate(
        self, trace: Trace, operation: s.GateOperation, gate: Gate, amount: int = 0, size: int = 0
    ) -> int | None:
        state = self._gates[gate]
        if isinstance(operation, s.Await):
            if operation.by_parity:
                return state.round - 1 if state.phase % 2 != amount else None
            own = self._own_phase.get((trace, gate), -1)
            return own if own < state.round else None
        for _ in trace.ranks:
            self._gates[gate] = self._gates[gate].after(operation, amount, size)
        if isinstance(operation, s.Signal) and not operation.after:
            self._own_phase[trace, gate] = state.round
        return state.round


class Samples:
    """`described` is the kernel with the invariants of its registers."""

    def __init__(
        self, context: ProofContext, skeleton: Skeleton, streams: Streams, described: SymbolicResult
    ) -> None:
        self._context, self._skeleton, self._streams = context, skeleton, streams
        self._arithmetic, self._slicer = Arithmetic(context.budget), Slicer()
        self.all: list[Sample] = []
        pairs = context.pairs
        wide = (context.formulas.make(_USUAL_THREADS) <= pairs.axes(Geometry.BLOCK_DIM)[0],)
        setting = pairs.one_thread + wide if self._model(pairs.one_thread + wide) else pairs.one_thread
        # In a grid of one cluster, a block's share of the work is linear in the arguments.
        sizes = zip(pairs.axes(Geometry.GRID_DIM), (context.kernel.cluster, 1, 1), strict=True)
        settings = (setting + tuple(axis.eq(size) for axis, size in sizes), setting)
        self._add(self._model(settings[0]) or self._model(settings[1]))
        in_loops = [(step, loops) for step, loops in described.loops.items() if synchronises(step.statement)]
        for loop, (step, loops) in {
            loops[0][0]: (step, loops)
            for step, loops in sorted(in_loops, key=lambda each: -len(each[0].later.facts))
        }.items():
            counters = [counter for _, counter in loops]
            for trips in _TRIPS:
                if not any(trips <= each.most_trips(loop) <= 2 * trips for each in self.all):
                    self._add(
                        next(
                            filter(None, (self._reaching(step, counters, trips, each) for each in settings)),
                            None,
                        ),
                        step,
                    )

    @cached_property
    def cohorts(self) -> list[list[int]]:
        """The sets of ranks that share a trace in every sample."""
        traces_of: dict[int, list[Trace]] = defaultdict(list)
        for sample in self.all:
            for (_, rank), trace in sample.by_thread.items():
                traces_of[rank].append(trace)
        alike: dict[tuple[Trace, ...], list[int]] = defaultdict(list)
        for rank in sorted(traces_of):
            alike[tuple(traces_of[rank])].append(rank)
        return list(alike.values())

    @cached_property
    def ranks(self) -> list[int]:
        """A few that stand for all."""
        return sorted({rank for cohort in self.leading for rank in (cohort[0], cohort[-1])})

    @cached_property
    def leading(self) -> list[list[int]]:
        """The cohorts, or the first and the last of them where nearly every thread differs."""
        return self.cohorts[:_FEW_COHORTS] + self.cohorts[_FEW_COHORTS:][-_FEW_COHORTS:]

    def threads(self, sample: Sample) -> list[tuple[int, int]]:
        return [
            (block, rank)
            for block in dict.fromkeys((*sample.blocks[:3], sample.blocks[-1]))
            for rank in self.ranks
        ]

    def cohorts_in(self, trace: Trace) -> list[int]:
        ranks = set(trace.ranks)
        return [number for number, cohort in enumerate(self.cohorts) if cohort[0] in ranks]

    def _reaching(
        self, step: Description, counters: Sequence[Term], trips: int, setting: Sequence[Term]
    ) -> Model | None:
        """A launch in which the step is made in about that trip, in as many of its loops as allow it."""
        found, wanted = None, list[Term]()
        loaded = [step.earlier[recall_keys(load)[1]] for load in self._streams.constants]
        for counter in counters:
            least = min(trips, _OUTER_TRIPS) if found else trips - 1
            more = [*wanted, (counter.table.make(least) <= counter) & (counter <= least + least // 2)]
            facts = self._slicer.lean([*more, *loaded], step.later.facts, ())
            if model := self._model([*more, *facts, *setting]):
                found, wanted = model, more
        return found

    def _model(self, hypotheses: Sequence[Term]) -> Model | None:
        verdict = self._arithmetic.decide(self._context.formulas.expressions(hypotheses))
        return verdict if isinstance(verdict, Model) else None

    def _add(self, model: Model | None, step: Description | None = None) -> None:
        self._context.budget.check()
        if model:
            example, size = Counterexample(self._context, model), self._context.kernel.cluster
            first = example.thread(self._context.pairs.first).block // size * size
            loaded, blocks = self._loaded(example, step) if step else {}, range(first, first + size)
            for choice in self._skeleton.choices:
                self.all.append(Sample(self._skeleton, self._streams, example.launch, loaded, blocks, choice))

    def _loaded(self, example: Counterexample, step: Description) -> Loaded:
        loaded: dict[int, dict[int, int]] = defaultdict(dict)
        for load in self._streams.constants:
            offset, value = (example.value(step.earlier[key]) for key in recall_keys(load))
            if offset:
                loaded[load.access.buffer][offset // 2] = value
        return loaded
