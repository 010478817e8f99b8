"""Chooses the route of each obligation from the samples."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple, assert_never

from cuq_lsp.kernel import stmt as s
from cuq_lsp.kernel.program import Space
from cuq_lsp.prove.arith.terms import Term
from cuq_lsp.prove.asynchronous.completions import Completion, Completions, Observer
from cuq_lsp.prove.asynchronous.covers import Case, Cover
from cuq_lsp.prove.asynchronous.fitting import line_through
from cuq_lsp.prove.asynchronous.gates import Gates
from cuq_lsp.prove.asynchronous.obligations import crosses, host_of
from cuq_lsp.prove.asynchronous.routes import (
    OFFSET,
    PHASE,
    Across,
    Earlier,
    Hop,
    Move,
    Need,
    Obligation,
    fences,
)
from cuq_lsp.prove.asynchronous.samples import Samples
from cuq_lsp.prove.asynchronous.skeleton import RETURNING, Skeleton
from cuq_lsp.prove.asynchronous.slots import Fields, Slots, on_variables
from cuq_lsp.prove.asynchronous.streams import Acting, is_deferred, operation_of, queue_of
from cuq_lsp.prove.asynchronous.walking import (
    TARGET_BLOCK,
    TARGET_RANK,
    Event,
    Path,
    Walker,
    ends,
    events,
    gate_values,
)
from cuq_lsp.prove.phases.context import ProofContext

_EVERY_STAGE = 10  # so many uses in a row reach each gate of a ring


class _Paths(NamedTuple):
    leaves: int  # a slot
    paths: Sequence[Path]
    about: Fields  # of the event whose gate and counts their terms have
    target: tuple[Term, Term] | None = None  # the block and the rank that they head for, if not that event's


class Planner:
    """Chooses all of its streams when it is made."""

    def __init__(
        self, context: ProofContext, slots: Slots, skeleton: Skeleton, samples: Samples, gates: Gates
    ) -> None:
        kernel = context.kernel
        self._kernel, self._slots, self._place, self._samples, self._gates = (
            kernel,
            slots,
            skeleton.place_of,
            samples,
            gates,
        )
        self._formulas, streams = slots.formulas, slots.streams
        self._walker = Walker(slots.formulas, streams, samples, gates, context.budget)
        self._completions = Completions(slots.formulas, streams, samples, gates, self._walker)
        self._by_turns = self._completions.keeper_by_turns()
        self._fences = [streams.of_operations(partial(fences, buffer)) for buffer in kernel.buffers]
        self._previous = streams.of_operations(lambda each: isinstance(each, s.AwaitPrevious))
        arrivals = (each.strong for each in streams.operations if isinstance(each, s.ClusterArrive))
        is_released = all(strong and strong.order.releases for strong in arrivals)
        self._open_fences = (
            None if is_released else streams.of_operations(lambda each: isinstance(each, s.OpenFence))
        )
        streams.of_operations(lambda each: isinstance(each, s.Close))  # to tell two of one thread apart
        self._shortcut = cache(self._count_across)

    @property
    def opens_fenced(self) -> bool:
        return self._open_fences is not None

    def keeper(self, statement: Acting) -> Term:
        """The rank of a thread that is sure to see it over before it returns."""
        rank, at = self._keeping(statement).rank, Fields(self._formulas)
        return on_variables(lambda stream: at.counted(-stream))(rank) if rank else at.rank

    def route(self, obligation: Obligation) -> tuple[Hop, ...]:
        hops: dict[tuple[int, Move], int] = {}
        last = set[int]()
        for each in self._paths(obligation):
            placed = on_variables(partial(_placed, each))
            for path in each.paths:
                leaves = each.leaves
                for move in path:
                    terms = {
                        name: placed(term) for name, term in vars(move).items() if isinstance(term, Term)
                    }
                    leaves = hops.setdefault((leaves, replace(move, **terms)), 2 + len(hops))  # type: ignore[arg-type]
                last.add(leaves)
        return tuple(
            Hop(
                leaves,
                move,
                fills in last,
                self._shortcut(move.family, move.part) if isinstance(move, Across) else None,
            )
            for (leaves, move), fills in hops.items()
        )

    def _count_across(self, family: int, part: int) -> Term | None:
        """Of the signal that a wait is for, from the count of that wait."""
        signals, waits = self._gates.families[family].parts[part], self._gates.waits[family].stream
        sites = self._slots.streams.sites[waits]
        uses = (use for sample in self._samples.all for use in sample.uses.values() if use.site in sites)
        line = line_through(
            (use.trace.count(sites, use.at), self._walker.value(signals.count, gate_values(use)))
            for use in uses
            if self._walker.value(signals.active, gate_values(use))
        )
        return line(Fields(self._formulas).counted(waits)) if line and line.slope else None

    def _paths(self, obligation: Obligation) -> Iterator[_Paths]:
        first, second = self._slots.first, self._slots.second
        one, other = obligation.first.statement, obligation.second.statement
        match obligation.need:
            case Need.CLAIM:
                pass
            case Need.ORDER:
                yield _Paths(0, self._ordering(other, one), second)
                yield _Paths(1, self._ordering(one, other), first)
            case Need.GATE_UNUSED:
                yield _Paths(0, self._over(other, Observer(self._place(one))).paths, second)
            case Need.HOST_STAYS:
                yield _Paths(0, self._over(other, self._keeping(other)).paths, second)
            case Need.HOST_STARTED:
                if host := host_of(self._kernel, first, one):
                    yield _Paths(0, self._starting(one), first, (host[0], self._formulas.false))
            case Need.PREVIOUS_GRID:
                endings = [(Earlier(self._previous),)] if self._previous else []
                cases = (
                    [_case(event, event.thread, partial(_is_at, s.AwaitPrevious))]
                    for event in self._starts(one)
                )
                yield _Paths(0, Cover(self._walker, endings, cases, causal=True).paths, first)
            case Need.PREVIOUS_PHASE | Need.OWN_ARRIVAL:
                yield _Paths(0, self._in_turn(one, obligation.need), first, (first.owner, first.rank))
            case Need.OPENING:
                yield from self._opening(one)
            case _:
                assert_never(obligation.need)

    def _over(self, statement: Acting, observer: Observer) -> Cover:
        what = Completion(
            self._place(statement), queue_of(statement), isinstance(statement, s.Load), is_deferred(statement)
        )
        return self._completions.cover(what, observer)

    def _ordering(self, earlier: Acting, later: Acting) -> Sequence[Path]:
        assert isinstance(later, s.MemoryStmt)
        guards = self._fences[later.access.buffer] if crosses(earlier, later) else None
        if crosses(earlier, later) and guards is None:
            return ()
        is_shared = self._kernel.buffers[later.access.buffer].space is Space.SHARED
        return self._over(earlier, Observer(self._place(later), True, guards, is_shared)).paths

    def _keeping(self, statement: Acting) -> Observer:
        is_local = (
            isinstance(statement, s.MemoryStmt) and not self._kernel.buffers[statement.access.buffer].share
        )
        anyone = Observer(RETURNING, in_its_block=is_local)
        ranks = (*(self._formulas.make(each[0]) for each in self._samples.leading), self._by_turns)
        keepers = (
            anyone._replace(in_its_thread=True),
            *(anyone._replace(rank=each) for each in ranks if each),
        )
        return max(keepers, key=lambda keeper: len(self._over(statement, keeper).covered))

    def _starting(self, statement: Acting) -> list[Path]:
        def is_in(block: int, end: Event) -> bool:
            return end.trace.block == block

        peers = (
            (event, host)
            for event in self._starts(statement)
            for host in event.sample.blocks
            if host != event.trace.block
        )
        return Cover(
            self._walker, [()], ([_case(event, (host, 0), partial(is_in, host))] for event, host in peers)
        ).paths

    def _in_turn(self, statement: Acting, need: Need) -> list[Path]:
        def ends_well(start: Event, end: Event) -> bool:
            if end is start or not start.use or not end.use or start.use.gate != end.use.gate:
                return False
            is_wait = _is_at(s.Await, end)
            return (
                is_wait and end.use.phase >= start.use.phase - 1
                if need is Need.PREVIOUS_PHASE
                else not is_wait
            )

        starts = [
            each
            for each in self._starts(statement, _EVERY_STAGE)
            if each.use and each.use.phase >= int(need is Need.PREVIOUS_PHASE)
        ]
        variable, endings = self._formulas.variable, list[Path]()
        phase_before = on_variables(lambda index: variable(index) - 1 if index == PHASE else variable(index))
        for number in dict.fromkeys(self._gates.family_of(each.use) for each in starts if each.use):
            if need is Need.OWN_ARRIVAL:
                endings += ((Earlier(part.stream),) for part in self._gates.families[number].parts)
            elif waits := self._gates.waits.get(number):
                endings += (
                    (Earlier(waits.stream, each),) for each in (*map(phase_before, waits.numbers), None)
                )
        return Cover(
            self._walker,
            endings,
            (
                [_case(each, (each.use.gate.owner, each.rank), partial(ends_well, each))]
                for each in starts
                if each.use
            ),
        ).paths

    def _opening(self, statement: Acting) -> Iterator[_Paths]:
        def opens(start: Event, end: Event) -> bool:
            return bool(start.use and end.use and start.use.gate == end.use.gate)

        operation, first = operation_of(statement), self._slots.first
        assert isinstance(operation, s.GateOperation)
        if opening := self._gates.openings.get(operation.buffer):
            uses = ((each, each.use) for each in self._starts(statement, _EVERY_STAGE) if each.use)
            cases = (
                [
                    _case(
                        each,
                        (use.gate.owner, self._walker.value(opening.rank, gate_values(use))),
                        partial(opens, each),
                    )
                ]
                for each, use in uses
            )
            fence = (Earlier(self._open_fences),) if self._open_fences else ()
            cover = Cover(
                self._walker, [(*fence, Earlier(opening.stream, opening.number))], cases, causal=not fence
            )
            yield _Paths(
                0, cover.paths, first, (first.owner, on_variables(lambda _: first.offset)(opening.rank))
            )

    def _starts(self, statement: Acting, latest: int = 1) -> Iterator[Event]:
        for sample in self._samples.all:
            for thread in self._samples.threads(sample):
                yield from ends(events(sample, self._place(statement), *thread), latest)


def _case(start: Event, target: tuple[int, int], ends_well: Callable[[Event], bool]) -> Case:
    values = dict(zip((TARGET_BLOCK, TARGET_RANK), target, strict=True))
    return Case(start, values | (gate_values(start.use) if start.use else {}), ends_well)


def _is_at(kind: type, event: Event) -> bool:
    return isinstance(operation_of(event.step.statement), kind)


def _placed(paths: _Paths, variable: int) -> Term:
    at = paths.about
    block, rank = paths.target or (at.block, at.rank)
    named = {OFFSET: at.offset, PHASE: at.phase, TARGET_BLOCK: block, TARGET_RANK: rank}
    return named[variable] if variable > 0 else at.counted(-variable)
