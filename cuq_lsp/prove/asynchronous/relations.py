"""Loop invariants fitted to samples: counts in step with each other, and a ring's stage with a count."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from cuq_lsp.kernel.evaluate import evaluate
from cuq_lsp.kernel.expr import Expr
from cuq_lsp.prove.arith.terms import Term
from cuq_lsp.prove.asynchronous.fitting import LONGEST_PERIOD, cycle_through, line_through, membership
from cuq_lsp.prove.asynchronous.samples import Samples
from cuq_lsp.prove.asynchronous.skeleton import Trace
from cuq_lsp.prove.asynchronous.streams import Streams, count_key
from cuq_lsp.prove.phases.context import ProofContext
from cuq_lsp.prove.phases.formulas import negation
from cuq_lsp.prove.phases.generator import LoopHint, before, now, trips
from cuq_lsp.prove.phases.symbolic_state import Key, register_key

_TRIPS: Key = 0  # stands beside the keys of registers and ghosts
_LEAST_WRAP = 256  # a counter of any width is right modulo this


class _Head(NamedTuple):
    """The values at the start of a trip, and those before the first."""

    now: Mapping[Key, int]
    before: Mapping[Key, int]
    goes_on: bool  # to another trip


_Heads = Mapping[Trace, Sequence[_Head]]


Guesses = list[list[Term]]  # each with those that may stand in for it, and would slow a proof down beside it


class Relations:
    """Ask about inner loops first: an outer one has too few trips to show a cycle, and takes theirs."""

    def __init__(self, context: ProofContext, streams: Streams, samples: Samples) -> None:
        self._formulas, self._rank, self._streams, self._samples = (
            context.formulas,
            context.pairs.rank,
            streams,
            samples,
        )
        self._cycles: dict[Term, Key] = {}  # each with the count that it follows

    def of(self, loop: int, hint: LoopHint, solved: Container[Key], test: Term | None) -> dict[Key, Guesses]:
        """Relates each key that is not `solved` to an earlier one. Each trip passes the `test`."""
        counts = sorted(
            hint.changing.intersection(map(count_key, self._streams.sites)),
            key=lambda key: (key not in solved, key),
        )
        heads = {trace: self._heads(trace, loop) for sample in self._samples.all for trace in sample.traces}
        return {
            key: self._guesses(key, counts[: counts.index(key)] if key % 2 else counts, heads, test)
            for key in (*counts, *sorted(hint.carried))
            if key not in solved
        }

    def _guesses(self, key: Key, counts: Sequence[Key], heads: _Heads, test: Term | None) -> Guesses:
        value, first = now(self._formulas, key), before(self._formulas, key)
        relations = partial(self._relations, key, counts)
        groups = self._by_cohort(relations, heads)
        if test and not all(groups):
            # The last trip may be cut short.
            going = {trace: [head for head in its if head.goes_on] for trace, its in heads.items()}
            groups += ([negation(test) | each for each in its] for its in self._by_cohort(relations, going))
        if key % 2:
            leads = [at[key] - start[key] - at[_TRIPS] for its in heads.values() for at, start, _ in its]
            if not all(groups) and 0 < max(leads, default=0) < LONGEST_PERIOD:
                groups.append([value <= first + trips(self._formulas) + max(leads)])
            groups.append([first <= value])
        return [its for its in groups if its]

    def _by_cohort(
        self, relations: Callable[[list[_Head]], Iterable[Term]], heads: _Heads
    ) -> list[list[Term]]:
        """The relations of all threads or, in their stead, those of each set that has the same."""
        for_all = list(relations([head for its in heads.values() for head in its]))
        ranks_with: dict[tuple[Term, ...], list[int]] = defaultdict(list)
        for number, cohort in enumerate(self._samples.cohorts):
            traces = (trace for trace in heads if number in self._samples.cohorts_in(trace))
            if own := [head for trace in traces for head in heads[trace]]:
                ranks_with[tuple(relations(own))] += cohort
        groups = [
            [negation(membership(self._rank, ranks)) | each for each in its]
            for its, ranks in ranks_with.items()
        ]
        if not for_all:
            return groups
        return [for_all + [its[0] for its in groups if its and len(groups) > 1]]

    def _heads(self, trace: Trace, loop: int) -> list[_Head]:
        heads: list[_Head] = []
        for visit in (visit for visit in trace.visits if visit.loop == loop):
            values = {register_key(register): value for register, value in visit.registers.items()}
            values |= {
                count_key(each): trace.count(sites, visit.steps)
                for each, sites in self._streams.sites.items()
            }
            values[_TRIPS] = visit.trips
            if visit.trips:
                heads[-1] = heads[-1]._replace(goes_on=True)
            heads.append(_Head(values, heads[-1].before if visit.trips else values, goes_on=False))
        return heads

    def _relations(self, key: Key, counts: Sequence[Key], heads: Sequence[_Head]) -> list[Term]:
        """The likeliest first."""
        if not heads or any(key not in head.before for head in heads):
            return []
        found = self._in_step(key, counts, heads) if key % 2 else self._of_register(key, counts, heads)
        return list(dict.fromkeys(found))

    def _in_step(self, key: Key, counts: Sequence[Key], heads: Sequence[_Head]) -> Iterator[Term]:
        formulas = self._formulas
        for other in (_TRIPS, *counts):
            if line := line_through(
                (at[other] - first[other], at[key] - first[key]) for at, first, _ in heads
            ):
                moved = trips(formulas) if other == _TRIPS else now(formulas, other) - before(formulas, other)
                yield now(formulas, key).eq(before(formulas, key) + line(moved))

    def _of_register(self, key: Key, counts: Sequence[Key], heads: Sequence[_Head]) -> Iterator[Term]:
        """Counts come before trips, as they go on where an inner loop starts again."""
        formulas, value = self._formulas, now(self._formulas, key)
        points = {each: [(head.now[each], head.now[key]) for head in heads] for each in (*counts, _TRIPS)}
        for cycle, count in list(self._cycles.items()):
            expr = formulas.expression(cycle)
            if count in counts and all(_value(expr, at) == its for at, its in points[count]):
                yield value.eq(cycle)
        for count in counts:
            if found := cycle_through(points[count], now(formulas, count)):
                self._cycles[found] = count
                yield value.eq(found)
        yield from self._in_step(key, counts, heads)
        if found := cycle_through(points[_TRIPS], trips(formulas)):
            yield value.eq(found)
        for count in counts:
            if (line := line_through(points[count])) and line.slope:
                yield (value % _LEAST_WRAP).eq(line(now(formulas, count)) % _LEAST_WRAP)


def _value(of_one: Expr, variable: int) -> int:
    return evaluate(of_one, lambda _: variable)
