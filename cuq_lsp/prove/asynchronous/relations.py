"""Loop invariants fitted to samples: counts in step with each other, and a ring's stage with a count."""

from collections import defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from cuq_lsp.kernel.evaluate import evaluate
from cuq_lsp.kernel.expr import Expr
from cuq_lsp.prove.arith.terms import Term
from cuq_lsp.prove.asynchronous.fitting import cycle_through, line_through, membership
from cuq_lsp.prove.asynchronous.samples import Samples
from cuq_lsp.prove.asynchronous.skeleton import Trace
from cuq_lsp.prove.asynchronous.streams import Streams, count_key
from cuq_lsp.prove.phases.context import ProofContext
from cuq_lsp.prove.phases.formulas import negation
from cuq_lsp.prove.phases.generator import LoopHint, before, now, trips
from cuq_lsp.prove.phases.symbolic_state import Key, register_key

_TRIPS: Key = 0  # stands beside the keys of registers and ghosts


class _Head(NamedTuple):
    """The values at the start of a trip, and those before the first."""

    now: Mapping[Key, int]
    before: Mapping[Key, int]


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

    def of(self, loop: int, hint: LoopHint, solved: Container[Key]) -> Iterator[Term]:
        """Relates each key that is not `solved` to an earlier one: for all threads, or else by cohort."""
        formulas, samples = self._formulas, self._samples
        counts = sorted(
            hint.changing.intersection(map(count_key, self._streams.sites)),
            key=lambda key: (key not in solved, key),
        )
        heads = {trace: list(self._heads(trace, loop)) for sample in samples.all for trace in sample.traces}
        for key in (key for key in (*counts, *sorted(hint.carried)) if key not in solved):
            relation = partial(self._relation, key, counts[: counts.index(key)] if key % 2 else counts)
            if key % 2:
                yield before(formulas, key) <= now(formulas, key)
            if for_all := relation([head for its in heads.values() for head in its]):
                yield for_all
                continue
            ranks_with: dict[Term | None, list[int]] = defaultdict(list)
            for number, cohort in enumerate(samples.cohorts):
                own = (its for trace, its in heads.items() if number in samples.cohorts_in(trace))
                ranks_with[relation([head for its in own for head in its])] += cohort
            yield from (
                negation(membership(self._rank, ranks)) | its for its, ranks in ranks_with.items() if its
            )

    def _heads(self, trace: Trace, loop: int) -> Iterator[_Head]:
        entry: Mapping[Key, int] = {}
        for visit in (visit for visit in trace.visits if visit.loop == loop):
            values = {register_key(register): value for register, value in visit.registers.items()}
            values |= {
                count_key(each): trace.count(sites, visit.steps)
                for each, sites in self._streams.sites.items()
            }
            values[_TRIPS] = visit.trips
            entry = entry if visit.trips else values
            yield _Head(values, entry)

    def _relation(self, key: Key, counts: Sequence[Key], heads: Sequence[_Head]) -> Term | None:
        if not heads or any(key not in head.before for head in heads):
            return None
        term = self._in_step(key, counts, heads) if key % 2 else self._of_register(key, counts, heads)
        return term and now(self._formulas, key).eq(term)

    def _in_step(self, key: Key, counts: Sequence[Key], heads: Sequence[_Head]) -> Term | None:
        formulas = self._formulas
        for other in (_TRIPS, *counts):
            if line := line_through((at[other] - first[other], at[key] - first[key]) for at, first in heads):
                moved = trips(formulas) if other == _TRIPS else now(formulas, other) - before(formulas, other)
                return before(formulas, key) + line(moved)
        return None

    def _of_register(self, key: Key, counts: Sequence[Key], heads: Sequence[_Head]) -> Term | None:
        """Counts come before trips, as they go on where an inner loop starts again."""
        for cycle, count in self._cycles.items():
            expr = self._formulas.expression(cycle)
            if count in counts and all(_value(expr, at[count]) == at[key] for at, _ in heads):
                return cycle
        for count in counts:
            if found := cycle_through([(at[count], at[key]) for at, _ in heads], now(self._formulas, count)):
                self._cycles[found] = count
                return found
        by_trips = [(at[_TRIPS], at[key]) for at, _ in heads]
        return self._in_step(key, counts, heads) or cycle_through(by_trips, trips(self._formulas))


def _value(of_one: Expr, variable: int) -> int:
    return evaluate(of_one, lambda _: variable)
