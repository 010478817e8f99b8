"""Guesses who writes the watched byte, and the invariants that say how far a loop has got with that."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, reduce

from cuq_lsp.kernel import stmt as s
from cuq_lsp.kernel.expr import Geometry, Op, Var
from cuq_lsp.kernel.program import Space
from cuq_lsp.kernel.walk import rewrite, statements
from cuq_lsp.prove.arith.terms import Term
from cuq_lsp.prove.init.goals import Coordinates
from cuq_lsp.prove.init.inversion import Inversion, substituted
from cuq_lsp.prove.phases.context import ProofContext
from cuq_lsp.prove.phases.formulas import negation
from cuq_lsp.prove.phases.generator import Generator, before, now, trips
from cuq_lsp.prove.phases.symbolic_state import ghost_key, term_of
from cuq_lsp.prove.phases.views import WATCHED, View, includes_watched, wrote_watched


@dataclass(frozen=True, eq=False)
class Reach:
    """An access to shared or local memory, as one thread makes it."""

    stmt: s.MemoryStmt
    offset: Term
    facts: tuple[Term, ...]  # from branches and loops, the oldest first
    loops: tuple[int, ...]  # the sites of those around it, outermost first
    position: int  # in the text

    @property
    def place(self) -> tuple[int, Term, int]:
        return self.stmt.access.buffer, self.offset, self.stmt.access.width

    def may_precede(self, other: "Reach") -> bool:
        """On one buffer."""
        in_one_loop = bool(self.loops) and self.loops[:1] == other.loops[:1]
        return self.place[0] == other.place[0] and (self.position < other.position or in_one_loop)


@dataclass(frozen=True)
class Candidate:
    """A thread that writes the watched byte, if the condition holds."""

    thread: Coordinates
    condition: Term


class Writers:
    def __init__(self, context: ProofContext, plain: View) -> None:
        self._context, self._formulas = context, context.formulas
        self._indices, self._sizes = map(context.pairs.axes, (Geometry.THREAD_IDX, Geometry.BLOCK_DIM))
        self.extents = dict(self._fixed_extents())
        # A thread that stops at an assumption holds up its readers, so those are no conditions of a write.
        body = rewrite(context.kernel.body, lambda stmt: () if isinstance(stmt, s.Assume) else (stmt,))
        # With an invariant, each loop has a claim about its entry.
        hints = {
            site: replace(hint, invariants=(*hint.invariants, self._formulas.true), looks_back=False)
            for site, hint in plain.hints.items()
        }
        result = Generator(self._formulas, context.budget, hints).describe(body, plain.followed)
        self._entries = {claim.loop: claim.where for claim in reversed(result.claims)}
        inside = {loop.site: set(map(id, statements(loop.body))) for loop in context.relevance.loops}
        self.reaches = [
            Reach(
                stmt, offset, step.later.facts, tuple(at for at in inside if id(stmt) in inside[at]), position
            )
            for position, step in enumerate(result.steps)
            if isinstance(stmt := step.statement, s.MemoryStmt)
            and context.kernel.buffers[stmt.access.buffer].space is not Space.GLOBAL
            and (offset := term_of(step.earlier, self._formulas.of(stmt.access.offset)))
        ]
        # By the `id` of each meeting, what a thread and its launch must be like for it to get there.
        self.guards = {
            id(step.statement): self._closed(step.later.facts)
            for step in result.steps
            if isinstance(step.statement, s.Meet)
        }
        self.candidate = cache(self._candidate)

    def writer(self, stores: Sequence[Reach]) -> Coordinates | None:
        """The thread of the first of these stores that reaches the watched byte."""
        conditions: dict[Coordinates, list[Term]] = {}
        for found in filter(None, map(self.candidate, stores)):
            conditions.setdefault(found.thread, []).append(found.condition)
        if not conditions:
            return None
        *earlier, chosen = conditions
        for thread in reversed(earlier):
            test = reduce(Term.__or__, dict.fromkeys(conditions[thread]))
            chosen = tuple(
                own if own is other else self._formulas.select(test, own, other)
                for own, other in zip(thread, chosen, strict=True)
            )
        return chosen

    def invariants(self, loop: int, stores: Sequence[Reach], by_digits: bool) -> Iterator[Term]:
        """For each store, that the trip which reaches the watched byte is still to come or wrote it.

        Goals are far easier `by_digits`, but then say nothing of an index whose parts overlap.
        """
        entry = self._entries[loop]
        given = {
            term: before(self._formulas, key)
            for key, term in entry.known.items()
            if isinstance(term.head, Var)
        }
        for store in stores:
            values, conditions = self._solve(
                store, store.loops[store.loops.index(loop) :], given, by_digits=by_digits
            )
            trip = values[self._trips(loop)]
            if self._is_named(trip, given):
                due = [substituted(each, given) for each in conditions]
                due.append(substituted(trip, given) < trips(self._formulas))
                wrote = ghost_key(wrote_watched(self._context.kernel, store.stmt.access.buffer))
                yield negation(self._formulas.conjunction(due)) | now(self._formulas, wrote)

    def moves_with(self, loop: int, store: Reach) -> bool:
        """Whether different trips of the loop write different places, as with the stages of a buffer."""
        return bool(self._solve(store, store.loops, {}, from_the_start=True)[0][self._trips(loop)].unknowns)

    def _candidate(self, store: Reach) -> Candidate | None:
        values, conditions = self._solve(store, store.loops, {}, from_the_start=True)
        thread = tuple(values[index] for index in self._indices)
        if not all(self._is_named(each, {}) for each in thread):
            return None
        exists = [
            bound
            for at, size in zip(thread, self._sizes, strict=True)
            if at is not self._formulas.false
            for bound in (self._formulas.false <= at, at < size)
        ]
        conditions = [substituted(each, values) for each in conditions]
        return Candidate(thread, self._formulas.conjunction([*conditions, *exists]))

    def _solve(
        self,
        store: Reach,
        loops: Sequence[int],
        given: Mapping[Term, Term],
        from_the_start: bool = False,
        by_digits: bool = False,
    ) -> tuple[dict[Term, Term], list[Term]]:
        """The thread and the trips of these loops, and when a thread writes the watched byte in them."""
        facts = store.facts if from_the_start else store.facts[len(self._entries[loops[0]].facts) :]
        defined, guards = dict[Term, Term](), []
        for fact in facts:
            equation = fact.operands[1] if fact.head is Op.EITHER else fact
            name, value = equation.operands if equation.head is Op.EQ else (fact, fact)
            if (
                isinstance(name.head, Var)
                and value.head != 0
                and name not in (*defined, *given, *value.unknowns)
            ):
                defined[name] = substituted(value, defined)
            else:
                guards += substituted(fact, defined).conjuncts()
        offset, width = substituted(store.offset, defined), store.stmt.access.width
        counters = list(map(self._trips, loops))
        inversion = Inversion(self._formulas, [*self._indices, *counters], given, self.extents)
        values = inversion.solve(offset, width, self._formulas.make(WATCHED), map(_positive, guards))
        chosen = {counter: values[counter] for counter in counters}
        digits = inversion.matches(offset, width, self._formulas.make(WATCHED)) if by_digits else []
        reaches = digits or [includes_watched(offset, width)]
        conditions = (substituted(each, chosen) for each in (*reaches, *guards))
        return values, [each for each in dict.fromkeys(conditions) if self._is_named(each, given)]

    def _closed(self, facts: Sequence[Term]) -> Term:
        parts = dict.fromkeys(part for fact in facts for part in fact.conjuncts())
        return self._formulas.conjunction(
            [each for each in parts if each.unknowns and self._is_named(each, {})]
        )

    def _trips(self, loop: int) -> Term:
        return self._formulas.variable(self._entries[loop].unused)

    def _is_named(self, term: Term, given: Mapping[Term, Term]) -> bool:
        return all(each in given or not isinstance(each.head, Var) for each in term.unknowns)

    def _fixed_extents(self) -> Iterator[tuple[Term, int]]:
        for fact in self._context.pairs.one_thread:
            if (
                fact.head is Op.EQ
                and fact.operands[0] in self._sizes
                and isinstance(fact.operands[1].head, int)
            ):
                yield self._indices[self._sizes.index(fact.operands[0])], fact.operands[1].head


def _positive(guard: Term) -> Term:
    """The other arm of `a != b` is `a == b`."""
    denied = guard.operands[0] if guard.head is Op.EQ and guard.operands[1].head == 0 else guard
    return (
        denied.operands[0].eq(denied.operands[1]) if denied is not guard and denied.head is Op.NE else guard
    )
