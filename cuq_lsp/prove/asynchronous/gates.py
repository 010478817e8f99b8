"""Guesses from samples which signals make up the phases of each gate, and which phase each step is about."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from math import gcd
from typing import NamedTuple

from cuq_lsp.kernel import stmt as s
from cuq_lsp.prove.arith.terms import Term
from cuq_lsp.prove.asynchronous.fitting import Line, line_through, membership, tabulated
from cuq_lsp.prove.asynchronous.routes import OFFSET, OWNER, PHASE, GateFamily, Part
from cuq_lsp.prove.asynchronous.samples import Samples, Use, grouped
from cuq_lsp.prove.asynchronous.slots import Fields
from cuq_lsp.prove.asynchronous.streams import Streams
from cuq_lsp.prove.phases.formulas import Formulas


class Irregular(Exception):
    """The uses of a gate follow no pattern that is known here."""

    def __init__(self, site: int) -> None:
        self.site = site


@dataclass(frozen=True)
class Waits:
    """Those at the gates of one family."""

    stream: int
    numbers: tuple[Term, ...]  # for some threads each, the count of their wait for a gate and a phase


@dataclass(frozen=True)
class Opening:
    """Who opens the mbarriers of one buffer. The terms have the gate's offset."""

    stream: int
    rank: Term
    number: Term


class _Share(NamedTuple):
    """One cohort's signal in each phase of the gates of one block."""

    stream: int
    arrivals: int
    cohort: int
    sender: int  # its block's rank in the cluster
    turn: int  # among the cohort's signals of that stream and phase


_Shares = dict[int, dict[_Share, list[Use]]]  # by the rank in its cluster of the gate's owner


class Gates:
    def __init__(
        self,
        formulas: Formulas,
        cluster: int,
        streams: Streams,
        samples: Samples,
        bytes_at: Callable[[Sequence[Use], int, Term, Term], Term | None],
    ) -> None:
        self._formulas, self._cluster, self._streams, self._samples = formulas, cluster, streams, samples
        self._bytes_at = bytes_at
        self._owner, self._offset, self._phase = map(formulas.variable, (OWNER, OFFSET, PHASE))
        self.families: list[GateFamily] = []
        self.waits: dict[int, Waits] = {}  # by the family's number
        self.phases: dict[int, Term] = {}  # by site
        self.openings: dict[int | None, Opening] = {}  # by buffer
        self.deferred = set[int]()  # the streams of deferred signals

        uses = [use for sample in samples.all for use in sample.uses.values()]
        self._by_site = grouped(uses, lambda use: use.site)
        for buffer, its in grouped(uses, lambda use: use.gate.buffer).items():
            opens = [use for use in its if isinstance(use.operation, s.Open)]
            self._add_families(
                buffer, [use for use in its if isinstance(use.operation, s.Signal | s.Await)], opens
            )
            if opens:
                self.openings[buffer] = self._opening(opens)

    def family_of(self, use: Use) -> int:
        buffer, _, offset = use.gate
        return next(
            n for n, each in enumerate(self.families) if each.buffer == buffer and offset in each.offsets
        )

    def _add_families(self, buffer: int | None, uses: Sequence[Use], opens: Sequence[Use]) -> None:
        """A family has the gates that one statement of one thread reaches, and the same threads signal."""
        groups: list[set[int]] = []
        for reached in grouped(uses, lambda use: (use.trace, use.site)).values():
            offsets = {use.gate.offset for use in reached}
            groups = [
                *(each for each in groups if not each & offsets),
                offsets.union(*(each for each in groups if each & offsets)),
            ]
        groups = [each for group in groups for each in self._by_senders(group, uses)]
        unused = {use.gate.offset for use in opens}.difference(*groups)
        for group in (*groups, *({offset} for offset in unused)):
            span = range(min(group), max(group) + 1)
            is_mixed = any(offset in span for other in (*groups, unused) for offset in other - group)
            stride = gcd(*(offset - span.start for offset in group)) if is_mixed else 1
            own = [use for use in uses if use.gate.offset in group]
            parts = self._parts(own) or self._idle([use for use in opens if use.gate.offset in group])
            self.families.append(GateFamily(buffer, span[::stride], _arrivals(parts, parts[0].active), parts))
            self._claim_phases(own, parts)

    def _by_senders(self, offsets: set[int], uses: Sequence[Use]) -> list[set[int]]:
        signals = (use for use in uses if isinstance(use.operation, s.Signal) and use.gate.offset in offsets)
        alike: dict[frozenset[int], set[int]] = defaultdict(set)
        for offset, its in grouped(signals, lambda use: use.gate.offset).items():
            alike[frozenset().union(*(trace.ranks for trace in {use.trace for use in its}))].add(offset)
        _, *others = list(alike.values()) or [offsets]
        return [offsets.difference(*others), *others]

    def _idle(self, opens: Sequence[Use]) -> tuple[Part, ...]:
        """For a gate that nobody signals, any parts will do that add up."""
        zero, arrivals = self._formulas.false, max((_operand(use, 2) for use in opens), default=1)
        return (
            Part(
                1,
                frozenset({0}),
                membership(self._owner, {0}),
                self._formulas.true,
                zero,
                zero,
                zero,
                arrivals,
                zero,
            ),
        )

    def _parts(self, uses: Sequence[Use]) -> tuple[Part, ...]:
        """Others may make up the first phase, as when one thread says at the start that a ring is empty."""
        signals = [use for use in uses if isinstance(use.operation, s.Signal)]
        streams = {
            queue: self._streams.choose(use.site for use in its)
            for queue, its in grouped(signals, _queue).items()
        }
        self.deferred |= {stream for queue, stream in streams.items() if queue}
        whole = self._shares(signals, streams)
        eras = [self._shares(its, streams) for its in grouped(signals, lambda use: use.phase > 0).values()]
        kinds = [{(owner, share) for owner, its in each.items() for share in its} for each in eras]
        totals = {
            sum(share.arrivals * len(self._samples.cohorts[share.cohort]) for _, share in each)
            for each in kinds
        }
        if len(eras) < 2 or kinds[0] == kinds[1] or len(totals) > 1:
            return self._made_of(whole, self._formulas.true)
        return self._made_of(eras[0], self._phase.eq(0)) + self._made_of(
            eras[1], self._formulas.false < self._phase
        )

    def _shares(self, signals: Sequence[Use], streams: Mapping[s.Queue | None, int]) -> _Shares:
        shares: _Shares = defaultdict(lambda: defaultdict(list))
        for queue, its in grouped(signals, _queue).items():
            for turn, use in _in_turns(its):
                arrivals = 1 if use.gate.buffer is None else _operand(use, 2)
                for cohort in self._samples.cohorts_in(use.trace):
                    share = _Share(streams[queue], arrivals, cohort, use.trace.block % self._cluster, turn)
                    shares[use.gate.owner % self._cluster][share].append(use)
        return shares

    def _made_of(self, shares: _Shares, active: Term) -> tuple[Part, ...]:
        rosters = {owner: self._roster(owner, its, active) for owner, its in sorted(shares.items())}
        # Each thread of a group may serve the gates of another block.
        rosters = {owner: _shifted(its, rosters[min(rosters)]) for owner, its in rosters.items()}
        if len({tuple((p.stream, p.ranks, p.arrivals) for p in roster) for roster in rosters.values()}) > 1:
            raise Irregular(
                next(use.site for its in shares.values() for each in its.values() for use in each)
            )
        return tuple(
            self._for_every_owner(dict(zip(rosters, alike, strict=True)))
            for alike in zip(*rosters.values(), strict=True)
        )

    def _roster(self, owner: int, shares: dict[_Share, list[Use]], active: Term) -> list[Part]:
        """A part's block is given as a distance from the owner's."""
        alike: dict[tuple[int, int, int, Term, Term], set[int]] = defaultdict(set)
        for share, uses in sorted(shares.items(), key=lambda entry: entry[0]):
            count = self._by_gate_and_phase(uses, share.stream)
            key = (
                share.stream,
                share.arrivals,
                share.sender - owner,
                count,
                self._bytes(uses, share.stream, count, share.sender - owner),
            )
            alike[key].update(self._samples.cohorts[share.cohort])
        parts = [
            Part(
                stream,
                frozenset(ranks),
                membership(self._owner, ranks),
                active,
                self._formulas.false,
                self._formulas.make(distance),
                count,
                arrivals,
                size,
            )
            for (stream, arrivals, distance, count, size), ranks in alike.items()
        ]
        return sorted(parts, key=lambda part: (part.stream, part.arrivals, sorted(part.ranks)))

    def _for_every_owner(self, parts: dict[int, Part]) -> Part:
        def table(term: Callable[[Part], Term]) -> Term:
            return tabulated(
                self._owner % self._cluster, {owner: term(part) for owner, part in parts.items()}
            )

        distance = table(lambda part: part.block)
        block = self._owner if distance.head == 0 else self._owner + distance
        count, size = table(lambda part: part.count), table(lambda part: part.bytes)
        return replace(
            next(iter(parts.values())),
            shift=table(lambda part: part.shift),
            block=block,
            count=count,
            bytes=size,
        )

    def _by_gate_and_phase(self, uses: Sequence[Use], stream: int) -> Term:
        """Their count, which must go up by as much in each phase."""
        points = grouped(uses, lambda use: use.gate.offset)
        lines = [
            line_through((use.phase, self._count(use, stream)) for use in its) for its in points.values()
        ]
        slope = max((line.slope for line in lines if line), default=0)
        starts = {(use.gate.offset, self._count(use, stream) - slope * use.phase) for use in uses}
        if len(starts) > len(points):
            raise Irregular(uses[0].site)
        start = tabulated(
            self._offset, {offset: self._formulas.make(count) for offset, count in sorted(starts)}
        )
        return Line(slope, 0)(self._phase) + start if slope else start

    def _bytes(self, uses: Sequence[Use], stream: int, count: Term, distance: int) -> Term:
        sizes = {(use.gate.offset, _operand(use, 3)) for use in uses}
        size = self._bytes_at(uses, stream, count, self._owner + distance)
        # Sites that an unrolled loop has made may differ in their constants.
        if size and (size.unknowns or len({its for _, its in sizes}) == 1):
            return size
        return tabulated(self._offset, {offset: self._formulas.make(size) for offset, size in sorted(sizes)})

    def _claim_phases(self, uses: Sequence[Use], parts: Sequence[Part]) -> None:
        waits = [use for use in uses if isinstance(use.operation, s.Await)]
        streams = [part.stream for part in parts if part.stream in self._streams.sites]
        if waits:
            streams.append(stream := self._streams.choose(use.site for use in waits))
            self.waits[len(self.families) - 1] = Waits(
                stream, tuple(dict.fromkeys(self._numbers(waits, stream)))
            )
        for site, its in grouped(uses, lambda use: use.site).items():
            own = next(stream for stream in streams if site in self._streams.sites[stream])
            # A wait for one's own arrival is about the phase of that.
            by_arrival = isinstance(its[0].operation, s.Await) and not its[0].operation.by_parity
            if site not in self.phases:
                self.phases[site] = self._phase_at(
                    site, streams if by_arrival else [own], self._streams.sites[own]
                )

    def _numbers(self, waits: Sequence[Use], stream: int) -> Iterator[Term]:
        firsts = [use for turn, use in _in_turns(waits) if turn == 0]
        for its in grouped(firsts, lambda use: use.trace.ranks[0]).values():
            try:
                yield self._by_gate_and_phase(its, stream)
            except Irregular:
                continue

    def _phase_at(self, site: int, streams: Sequence[int], alike: Iterable[int]) -> Term:
        """A line that fits the other sites of its stream too is the less likely to fit by chance."""
        fields, own = Fields(self._formulas), self._by_site[site]

        def fitted(uses: Sequence[Use]) -> Term | None:
            for stream in streams:
                if line := line_through((self._count(use, stream), use.phase) for use in uses):
                    return line(fields.counted(stream))
            return None

        if claim := fitted([use for each in alike for use in self._by_site[each]]) or fitted(own):
            return claim
        claim = self._formulas.false
        for number, cohort in enumerate(self._samples.cohorts):
            if uses := [use for use in own if number in self._samples.cohorts_in(use.trace)]:
                if not (its := fitted(uses)):
                    raise Irregular(site)
                claim = self._formulas.select(membership(fields.rank, cohort), its, claim)
        return claim

    def _opening(self, opens: Sequence[Use]) -> Opening:
        stream = self._streams.choose(use.site for use in opens)

        def table(value: Callable[[Use], int]) -> Term:
            return tabulated(
                self._offset, {use.gate.offset: self._formulas.make(value(use)) for use in opens}
            )

        return Opening(
            stream, table(lambda use: use.trace.ranks[0]), table(lambda use: self._count(use, stream))
        )

    def _count(self, use: Use, stream: int) -> int:
        return use.trace.count(self._streams.sites[stream], use.at)


def _shifted(roster: list[Part], model: Sequence[Part]) -> list[Part]:
    """With its ranks moved to start where those of the model do."""
    for at, (part, other) in enumerate(zip(roster, model, strict=False)):
        shift = min(part.ranks) - min(other.ranks)
        roster[at] = replace(
            part, ranks=frozenset(rank - shift for rank in part.ranks), shift=part.shift.table.make(shift)
        )
    return roster


def _arrivals(parts: Sequence[Part], active: Term) -> int:
    return sum(len(part.ranks) * part.arrivals for part in parts if part.active is active)


def _queue(use: Use) -> s.Queue | None:
    return use.operation.after if isinstance(use.operation, s.Signal) else None


def _operand(use: Use, number: int) -> int:
    return use.trace.steps[use.at].operands[number]


def _in_turns(uses: Iterable[Use]) -> Iterator[tuple[int, Use]]:
    """Each with its number among those of its trace, gate and phase."""
    for its in grouped(uses, lambda use: (use.trace, use.gate, use.phase)).values():
        yield from enumerate(its)
