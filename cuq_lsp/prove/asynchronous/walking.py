"""Follows the moves of routes through a sample."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple, TypeVar, assert_never

from cuq_lsp.base.budget import Budget
from cuq_lsp.kernel.evaluate import Leaf, evaluate
from cuq_lsp.kernel.expr import Var
from cuq_lsp.kernel.program import WARP_SIZE
from cuq_lsp.prove.arith.terms import Term
from cuq_lsp.prove.asynchronous.gates import Gates
from cuq_lsp.prove.asynchronous.routes import (
    OFFSET,
    OWNER,
    PHASE,
    Across,
    Cluster,
    Earlier,
    Meeting,
    Move,
    passes_on,
)
from cuq_lsp.prove.asynchronous.samples import Sample, Samples, Use
from cuq_lsp.prove.asynchronous.skeleton import Step, Trace
from cuq_lsp.prove.asynchronous.streams import (
    BLOCK_MEETINGS,
    CLUSTER_ARRIVALS,
    CLUSTER_WAITS,
    WARP_MEETINGS,
    Streams,
    is_deferred,
)
from cuq_lsp.prove.phases.formulas import Formulas

# Variables of a path's terms, beside those of a part's: the thread that it is headed for, and, below
# them, the count of each stream at the event that it is headed for.
TARGET_BLOCK, TARGET_RANK = 4, 5
_WARPGROUP = 128
_LONGEST = 5

Path = tuple[Move, ...]
Values = Mapping[int, int]
_Item = TypeVar("_Item")


class Event(NamedTuple):
    sample: Sample
    trace: Trace
    rank: int
    at: int

    @property
    def step(self) -> Step:
        return self.trace.steps[self.at]

    @property
    def thread(self) -> tuple[int, int]:
        return self.trace.block, self.rank

    @property
    def use(self) -> Use | None:
        return self.sample.uses.get((self.trace, self.at))


def events(sample: Sample, place: int, block: int, rank: int) -> list[Event]:
    trace = sample.by_thread.get((block, rank))
    return [Event(sample, trace, rank, at) for at in trace.positions(frozenset({place}))] if trace else []


def ends(items: Sequence[_Item], latest: int = 1) -> list[_Item]:
    """Those in a steady state first, as what serves them is the most general."""
    return list(dict.fromkeys((*items[-latest:], *items[:2])))


def gate_values(use: Use) -> dict[int, int]:
    return {OWNER: use.gate.owner, OFFSET: use.gate.offset, PHASE: use.phase}


class Walker:
    def __init__(
        self, formulas: Formulas, streams: Streams, samples: Samples, gates: Gates, budget: Budget
    ) -> None:
        self._budget = budget
        self._formulas, self._sites, self._gates = formulas, streams.sites, gates
        rank = formulas.variable(TARGET_RANK)
        # A thread is reached by itself, through a leader of its group, or through one with a role.
        firsts = [cohort[0] for cohort in samples.leading]
        leaders = (
            rank // size * size + lane if lane else rank // size * size
            for size in (WARP_SIZE, _WARPGROUP)
            for lane in sorted({each % size for each in firsts})
        )
        self._partners = [rank, *map(formulas.make, firsts), *leaders]
        # A copy into a peer is over once that peer has waited.
        block, size = formulas.variable(TARGET_BLOCK), len(samples.all[0].blocks) if samples.all else 1
        landings = (
            use
            for each in samples.all
            for use in each.uses.values()
            if is_deferred(use.trace.steps[use.at].statement)
        )
        distances = sorted({(use.gate.owner - use.trace.block) % size for use in landings} - {0})
        self._blocks = [block, *(block - block % size + (block + each) % size for each in distances)]
        self._evaluated = cache(self._evaluate)
        self._variables = cache(lambda term: sorted(formulas.variables(term)))
        self.reachable = cache(self._reachable)

    def value(self, term: Term, values: Values) -> int:
        return self._evaluated(term, tuple(map(values.__getitem__, self._variables(term))))

    def count(self, event: Event, stream: int) -> int:
        return event.trace.count(self._sites.get(stream, frozenset()), event.at)

    def follow(self, start: Event, path: Iterable[Move], values: Values, causal: bool) -> Event | None:
        event: Event | None = start
        for move in path:
            if event is None or (causal and event is not start and is_deferred(event.step.statement)):
                return None
            event = self._move(event, move, values, causal)
        return event

    def _reachable(
        self, start: Event, block: int, rank: int, causal: bool, fences: int | None
    ) -> list[tuple[Path, Event]]:
        """The nearest first, each later in its thread than those before. With `fences`, through one."""
        self._budget.check()
        values = {TARGET_BLOCK: block, TARGET_RANK: rank}
        partners = {self.value(term, values): term for term in reversed(self._partners)}
        strides = list(self._strides(sorted(partners.values(), key=self._partners.index)))
        found: list[tuple[Path, Event, bool]] = [((), start, fences is None)]
        latest = {(start.thread, fences is None): start.at}
        for path, event, is_fenced in found:
            if len(path) >= 2 * _LONGEST or (causal and path and is_deferred(event.step.statement)):
                continue
            for stride in strides if is_fenced or fences is None else [(Earlier(fences),), *strides]:
                reached = self.follow(event, stride, values, causal)
                fenced = is_fenced or stride[0] == Earlier(fences or 0)
                if reached and reached.at > latest.get((reached.thread, fenced), -1):
                    latest[reached.thread, fenced] = reached.at
                    found.append((path + stride, reached, fenced))
        return [(path, event) for path, event, is_fenced in found if is_fenced]

    def _strides(self, partners: Sequence[Term]) -> Iterator[Path]:
        for partner in partners:
            yield from (
                (Meeting(each, partner),) for each in (BLOCK_MEETINGS, WARP_MEETINGS) if each in self._sites
            )
            for number, waits in self._gates.waits.items():
                parts = range(len(self._gates.families[number].parts))
                yield from ((Earlier(waits.stream), Across(number, part, partner)) for part in parts)
            if CLUSTER_WAITS in self._sites:
                yield from ((Earlier(CLUSTER_WAITS), Cluster(block, partner)) for block in self._blocks)

    def _move(self, left: Event, move: Move, values: Values, causal: bool) -> Event | None:
        block, rank = left.thread
        match move:
            case Earlier(stream, number):
                before = self.count(left, stream)
                count = before - 1 if number is None else self.value(number, values)
                found = self._step(left, block, rank, stream, count) if count < before else None
                return None if found is None or is_deferred(found.step.statement) else found
            case Meeting(stream, partner):
                other = self.value(partner, values)
                is_named = stream == BLOCK_MEETINGS or other // WARP_SIZE == rank // WARP_SIZE
                return (
                    self._step(left, block, other, stream, self.count(left, stream) - 1) if is_named else None
                )
            case Cluster(host, partner):
                thread = self.value(host, values), self.value(partner, values)
                found = self._step(left, *thread, CLUSTER_ARRIVALS, self.count(left, CLUSTER_WAITS))
            case Across(number, index, partner):
                part, use, other = (
                    self._gates.families[number].parts[index],
                    left.use,
                    self.value(partner, values),
                )
                if (
                    not use
                    or use.phase < 0
                    or other not in part.ranks
                    or self._gates.family_of(use) != number
                    or not self.value(part.active, gate_values(use))
                ):
                    return None
                gate = gate_values(use)
                found = self._step(
                    left,
                    self.value(part.block, gate),
                    other + self.value(part.shift, gate),
                    part.stream,
                    self.value(part.count, gate),
                )
            case _:
                assert_never(move)
        passes = found and passes_on(
            found.step.statement, left.step.statement, found.trace.block == block, causal
        )
        return found if passes else None

    def _step(self, left: Event, block: int, rank: int, stream: int, count: int) -> Event | None:
        trace = left.sample.by_thread.get((block, rank))
        positions = trace.positions(self._sites.get(stream, frozenset())) if trace else ()
        return (
            Event(left.sample, trace, rank, positions[count])
            if trace and 0 <= count < len(positions)
            else None
        )

    def _evaluate(self, term: Term, values: tuple[int, ...]) -> int:
        given: dict[Leaf, int] = dict(zip(map(Var, self._variables(term)), values, strict=True))
        return evaluate(self._formulas.expression(term), lambda leaf: given.get(leaf, 0))
