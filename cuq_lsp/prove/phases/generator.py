"""Symbolic execution of one thread. Mirrors `coq/Proof/Generator.v` exactly.

Ghost updates and loop invariants speak of two states, through `now`, `before` and `trips`.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import assert_never

from cuq_lsp.base.budget import Budget
from cuq_lsp.kernel import stmt as s
from cuq_lsp.prove.arith.terms import Term
from cuq_lsp.prove.phases.formulas import Formulas, negation, substitute
from cuq_lsp.prove.phases.symbolic_state import (
    Key,
    SymbolicState,
    ghost_key,
    merge_any,
    register_key,
    term_of,
)

# The new values of the ghosts that change when a statement acts. None is the leaving of a meeting.
GhostUpdate = Callable[[s.Stmt | None], Mapping[int, Term]]


def now(formulas: Formulas, key: Key) -> Term:
    return formulas.variable(2 * key)


def before(formulas: Formulas, key: Key) -> Term:
    return formulas.variable(2 * key + 1)


def trips(formulas: Formulas) -> Term:
    return formulas.variable(1)


@dataclass(frozen=True)
class LoopHint:
    changing: frozenset[Key] = frozenset()
    invariants: tuple[Term, ...] = ()
    looks_back: bool = False
    carried: frozenset[Key] = frozenset()


@dataclass(frozen=True, eq=False)
class Description:
    statement: s.Stmt | None
    earlier: Mapping[Key, Term]
    later: SymbolicState


@dataclass(frozen=True, eq=False)
class InvariantClaim:
    """An invariant must hold here. With no `instance`, the facts must be contradictory."""

    loop: int
    invariant: Term | None
    instance: Term | None
    where: SymbolicState


@dataclass
class SymbolicResult:
    onward: SymbolicState | None = None
    exits: list[tuple[int, SymbolicState]] = field(default_factory=list)
    steps: list[Description] = field(default_factory=list)
    claims: list[InvariantClaim] = field(default_factory=list)
    # For a step in loops, each one's site with the variable for its trips so far, the innermost first.
    loops: dict[Description, list[tuple[int, Term]]] = field(default_factory=dict)


@dataclass(frozen=True)
class Generator:
    formulas: Formulas
    budget: Budget
    hints: Mapping[int, LoopHint]  # by the loop's site
    update: GhostUpdate = lambda _: {}

    def describe(self, body: s.Body, followed: Iterable[Key]) -> SymbolicResult:
        """Everything that a thread can do, provided that the claims hold."""
        start = SymbolicState.at_start(self.formulas, followed)
        result = self.execute((*body, s.Return()), start)
        if result.exits:
            result.claims = [InvariantClaim(0, None, None, start)]
        return result

    def execute(self, body: s.Body, state: SymbolicState) -> SymbolicResult:
        result = SymbolicResult()
        result.onward = self._sequence(body, state, result)
        return result

    def _sequence(self, body: s.Body, start: SymbolicState, into: SymbolicResult) -> SymbolicState | None:
        state: SymbolicState | None = start
        for statement in body:
            self.budget.check()
            state = state and self._statement(statement, state, into)
        return state

    def _statement(
        self, statement: s.Stmt, state: SymbolicState, into: SymbolicResult
    ) -> SymbolicState | None:
        term = self.formulas.of
        match statement:
            case s.Assign(target, value):
                if register_key(target) not in state.known:
                    return state
                return state.revise({register_key(target): term_of(state.known, term(value))})
            case s.Havoc(_, target, bits):
                return self._arbitrary(target, bits, state)
            case s.Assert(_, condition):
                self._act(statement, state, state.suppose(negation(term(condition))), into)
                return state.suppose(term(condition))
            case s.Assume(_, condition):
                return state.suppose(term(condition))
            case s.Unsupported():
                return state.learn(self.formulas.false)
            case s.Load(_, target, access) | s.Update(_, target, access):
                return self._act(statement, state, self._arbitrary(target, 8 * access.width, state), into)
            case s.Store() | s.Fence() | s.Operate():
                return self._act(statement, state, state, into)
            case s.Meet(target=receiver):
                arrived = self._act(statement, state, state, into)
                left = arrived if receiver is None else arrived.revise({register_key(receiver): None})
                return self._act(None, arrived, left, into)
            case s.If(_, condition, then, otherwise):
                taken = self._sequence(then, state.suppose(term(condition)), into)
                return merge_any(
                    taken, self._sequence(otherwise, state.suppose(negation(term(condition))), into)
                )
            case s.Block():
                return self._block(statement, state, into)
            case s.Loop():
                self._loop(statement, state, into)
            case s.Exit(label):
                into.exits.append((label, state))
            case s.Return():
                self._act(statement, state, state, into)
            case _:
                assert_never(statement)
        return None

    def _arbitrary(self, target: int, bits: int, state: SymbolicState) -> SymbolicState:
        register = self.formulas.variable(target)
        in_range = (self.formulas.false <= register) & (register < 1 << bits)
        return state.revise({register_key(target): None}).suppose(in_range)

    def _act(
        self, statement: s.Stmt | None, earlier: SymbolicState, later: SymbolicState, into: SymbolicResult
    ) -> SymbolicState:
        updated = later.revise(
            {
                ghost_key(ghost): _in_two_states(value, later, earlier, self.formulas.false)
                for ghost, value in self.update(statement).items()
            }
        )
        into.steps.append(Description(statement, earlier.known, updated))
        return updated

    def _block(self, block: s.Block, state: SymbolicState, into: SymbolicResult) -> SymbolicState | None:
        first = len(into.exits)
        merged = self._sequence(block.body, state, into)
        own = into.exits[first:]
        into.exits[first:] = [(label, leaving) for label, leaving in own if label != block.label]
        for label, leaving in reversed(own):
            if label == block.label:
                merged = merge_any(leaving, merged)
        return merged

    def _loop(self, loop: s.Loop, entry: SymbolicState, into: SymbolicResult) -> None:
        hint = self.hints[loop.site]
        so_far = self.formulas.variable(entry.unused)
        trip = self.execute(loop.body, self._any_trip(hint, entry))
        into.claims += self._establish(loop, entry, entry, self.formulas.false)
        if back := trip.onward:
            if all(key in hint.changing or back.known[key] is term for key, term in entry.known.items()):
                into.claims += self._establish(loop, entry, back, so_far + 1)
            else:
                into.claims.append(
                    InvariantClaim(loop.site, None, None, SymbolicState.at_start(self.formulas, ()))
                )
        into.claims += trip.claims
        if hint.looks_back:
            trip = self.execute(loop.body, self._restate(hint, entry, entry.merge(back) if back else entry))
            into.claims += trip.claims
        into.exits += trip.exits
        into.steps += trip.steps
        into.loops |= {step: [*trip.loops.get(step, ()), (loop.site, so_far)] for step in trip.steps}

    def _any_trip(self, hint: LoopHint, entry: SymbolicState) -> SymbolicState:
        so_far = self.formulas.variable(entry.unused)
        blank = entry.reserve().learn(self.formulas.false <= so_far).revise(dict.fromkeys(hint.changing))
        return _learn_all(hint.invariants, blank, entry, so_far)

    def _restate(self, hint: LoopHint, entry: SymbolicState, head: SymbolicState) -> SymbolicState:
        """Names the carried values, and adds the invariants."""
        unchanged = (now(self.formulas, key).eq(before(self.formulas, key)) for key in sorted(hint.carried))
        named = self._any_trip(LoopHint(hint.carried, tuple(unchanged)), head)
        return _learn_all(hint.invariants, named, entry, self.formulas.variable(head.unused))

    def _establish(
        self, loop: s.Loop, entry: SymbolicState, where: SymbolicState, so_far: Term
    ) -> list[InvariantClaim]:
        return [
            InvariantClaim(loop.site, invariant, _in_two_states(invariant, where, entry, so_far), where)
            for invariant in self.hints[loop.site].invariants
        ]


def _learn_all(
    terms: tuple[Term, ...], later: SymbolicState, earlier: SymbolicState, so_far: Term
) -> SymbolicState:
    for term in reversed(terms):
        later = later.learn(_in_two_states(term, later, earlier, so_far))
    return later


def _in_two_states(term: Term, later: SymbolicState, earlier: SymbolicState, so_far: Term) -> Term | None:
    def look(index: int) -> Term | None:
        return so_far if index == 1 else (earlier if index % 2 else later).known.get(index // 2)

    return substitute(term, look)
