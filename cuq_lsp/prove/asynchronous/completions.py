"""Paths from one place to where an access or operation at another is over."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache, partial
from itertools import product
from typing import NamedTuple

from cuq_lsp.kernel import stmt as s
from cuq_lsp.kernel.program import WARP_SIZE
from cuq_lsp.prove.arith.terms import Term
from cuq_lsp.prove.asynchronous.covers import Case, Cover
from cuq_lsp.prove.asynchronous.fitting import cycle_through, line_through
from cuq_lsp.prove.asynchronous.gates import Gates
from cuq_lsp.prove.asynchronous.routes import Across, Earlier, Meeting
from cuq_lsp.prove.asynchronous.samples import Sample, Samples, Use, grouped
from cuq_lsp.prove.asynchronous.skeleton import RETURNING
from cuq_lsp.prove.asynchronous.streams import (
    BLOCK_MEETINGS,
    COMMITS,
    LANDINGS,
    Streams,
    is_deferred,
    operation_of,
)
from cuq_lsp.prove.asynchronous.walking import TARGET_BLOCK, TARGET_RANK, Event, Path, Walker, ends, events
from cuq_lsp.prove.phases.formulas import Formulas


class Completion(NamedTuple):
    """All that matters of a statement for when it is over."""

    place: int
    queue: s.Queue | None
    only_reads: bool
    is_deferred: bool


class Observer(NamedTuple):
    """Where it should be over, and how that must be known."""

    place: int
    causal: bool = False
    fences: int | None = None  # a stream, of which one step must lie on the way
    in_its_block: bool = False
    in_its_thread: bool = False
    rank: Term | None = None  # of the only thread that matters, by the count of landings at the earlier event


class Completions:
    def __init__(
        self, formulas: Formulas, streams: Streams, samples: Samples, gates: Gates, walker: Walker
    ) -> None:
        self._formulas, self._sites, self._samples, self._gates, self._walker = (
            formulas,
            streams.sites,
            samples,
            gates,
            walker,
        )
        # A wait that comes to several families by turns needs a path for each.
        self._latest = 2 * max(Counter(each.stream for each in gates.waits.values()).values(), default=1) - 1
        self._drains = [(queue, streams.choose(sites)) for queue, sites in streams.drains]
        self.cover, self._waits_for = cache(self._cover), cache(self._waits_of_signals)

    def _cover(self, what: Completion, observer: Observer) -> Cover:
        series = (each for sample in self._samples.all for each in self._series(sample, what, observer))
        return Cover(
            self._walker, self._endings(what), series, observer.causal, observer.fences, self._latest
        )

    def _series(self, sample: Sample, what: Completion, observer: Observer) -> Iterator[Iterator[Case]]:
        """For a later event and a thread, that thread's events from its first on."""
        for block, rank in self._samples.threads(sample):
            earlier = events(sample, what.place, block, rank)
            if observer.rank:
                keepers = grouped(earlier, partial(self._keeper, observer.rank))
            else:
                keepers = dict.fromkeys([rank] if observer.in_its_thread else self._samples.ranks, earlier)
            for other, (its, watched) in product(
                [block] if observer.in_its_block else sample.blocks, keepers.items()
            ):
                for start in ends(events(sample, observer.place, other, its), self._latest):
                    yield (
                        self._case(what, start, each)
                        for each in watched
                        if observer.place != RETURNING or self._may_host(other, what, each)
                    )

    def _keeper(self, rank: Term, event: Event) -> int:
        return self._walker.value(rank, {-LANDINGS: self._walker.count(event, LANDINGS)})

    def keeper_by_turns(self) -> Term | None:
        """Where threads take turns at the tiles, one that waits for each bulk load."""
        sites, points = self._sites.get(LANDINGS, frozenset()), []
        for sample in self._samples.all:
            for uses in grouped(sample.uses.values(), lambda use: (use.gate, use.phase)).values():
                if waiting := [use.trace.ranks[0] for use in uses if isinstance(use.operation, s.Await)]:
                    points += [
                        (use.trace.count(sites, use.at), min(waiting)) for use in uses if use.site in sites
                    ]
        return cycle_through(points, self._formulas.variable(-LANDINGS))

    def _may_host(self, block: int, what: Completion, event: Event) -> bool:
        """A bulk load goes to the block of its gate."""
        use = event.use
        if what.queue is s.Queue.BULK_LOADS:
            landings = event.trace.positions(self._sites.get(LANDINGS, frozenset()))[
                self._walker.count(event, LANDINGS) :
            ]
            use = event.sample.uses.get((event.trace, landings[0])) if landings else None
        return use is None or use.gate.owner == block

    def _case(self, what: Completion, start: Event, event: Event) -> Case:
        values = {TARGET_BLOCK: event.trace.block, TARGET_RANK: event.rank}
        values |= {-each: self._walker.count(event, each) for each in (BLOCK_MEETINGS, *self._gates.deferred)}
        return Case(start, values, partial(self._is_over, what, start, event))

    def _endings(self, what: Completion) -> list[Path]:
        own = [stream for stream, sites in self._sites.items() if what.place in sites]
        drains = [stream for queue, stream in self._drains if queue is what.queue]
        endings: list[Path] = [(), *((Earlier(stream),) for stream in (*drains, *own))]
        # Its thread may have returned before the last barrier.
        after_next = Earlier(BLOCK_MEETINGS, self._formulas.variable(-BLOCK_MEETINGS) + 1)
        endings.append((after_next, Meeting(BLOCK_MEETINGS, self._formulas.variable(TARGET_RANK))))
        for number, waits in self._gates.waits.items() if what.queue or what.is_deferred else ():
            for index, part in enumerate(self._gates.families[number].parts):
                is_moved = part.shift.head != 0 and len(part.ranks) == 1
                partner = (
                    self._formulas.make(min(part.ranks)) if is_moved else self._formulas.variable(TARGET_RANK)
                )
                across = Across(number, index, partner)
                counts = (
                    self._waits_for(waits.stream, part.stream) if part.stream in self._gates.deferred else ()
                )
                endings += ((Earlier(waits.stream, each), across) for each in counts)
        return endings

    def _waits_of_signals(self, waits: int, signals: int) -> list[Term]:
        """For some threads each, which of their waits is for the signal with a given count."""

        def counts(uses: list[Use], stream: int) -> Iterator[tuple[Use, int]]:
            sites = self._sites[stream]
            return ((use, use.trace.count(sites, use.at)) for use in uses if use.site in sites)

        points: dict[int, list[tuple[int, int]]] = defaultdict(list)
        for sample in self._samples.all:
            for uses in grouped(sample.uses.values(), lambda use: (use.gate, use.phase)).values():
                firsts = {use.trace: count for use, count in counts(uses[::-1], waits)}
                for trace, own in firsts.items():
                    points[trace.ranks[0]] += ((count, own) for _, count in counts(uses, signals))
        lines = dict.fromkeys(filter(None, map(line_through, points.values())))
        return [line(self._formulas.variable(-signals)) for line in lines]

    def _is_over(self, what: Completion, start: Event, event: Event, end: Event) -> bool:
        """As `over_at`, but that between two accesses program order needs no hop."""
        count, is_own = self._walker.count, event.thread == end.thread
        match what.queue, operation_of(end.step.statement):
            case None, _ if what.is_deferred:
                return event == end
            case None, operation:
                needs_hop = end is start and (operation is not None or end.step.place == RETURNING)
                return is_own and event.at <= end.at and not is_deferred(end.step.statement) and not needs_hop
            case s.Queue() as queue, s.Drain(drained, pending, reads_only) if drained is queue:
                in_warp = (
                    event.trace.block == end.trace.block and event.rank // WARP_SIZE == end.rank // WARP_SIZE
                )
                is_older = count(event, COMMITS[queue]) < count(end, COMMITS[queue]) - pending
                return (
                    is_older
                    and (in_warp if queue is s.Queue.MATRIX else is_own)
                    and (what.only_reads or not reads_only)
                )
            case queue, s.Signal(after=after) if after is queue and is_own and event.at < end.at:
                return queue is not s.Queue.BULK_LOADS or count(event, LANDINGS) == count(end, LANDINGS)
        return False
