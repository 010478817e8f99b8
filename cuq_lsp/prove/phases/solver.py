"""Puts goals to the arithmetic prover: a small part first, and never the same part twice."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import compress

from cuq_lsp.base.budget import Budget
from cuq_lsp.coq.data import Node, node
from cuq_lsp.coq.terms import expression
from cuq_lsp.kernel.expr import Op, Param, Var
from cuq_lsp.kernel.walk import access_of
from cuq_lsp.prove.arith.decide import Arithmetic, Model, Undecided, Valid
from cuq_lsp.prove.arith.terms import SELECT, Term
from cuq_lsp.prove.phases.digits import digits_of
from cuq_lsp.prove.phases.formulas import Renaming, negation, unknowns_in
from cuq_lsp.prove.phases.generator import Description
from cuq_lsp.prove.phases.obligations import Goal, Purpose
from cuq_lsp.prove.phases.pairs import Pairs
from cuq_lsp.prove.phases.refutation import Narrowing, SelectFolder, by_core
from cuq_lsp.prove.phases.slicing import Slicer, connected, origin_of
from cuq_lsp.prove.phases.symbolic_state import term_of
from cuq_lsp.prove.phases.tables import Comparison, Tables, is_computed, is_intricate

_MOST_SPLITS = 10
_Terms = tuple[Term, ...]


class GoalSolver:
    def __init__(self, pairs: Pairs, budget: Budget) -> None:
        self._pairs, self._formulas = pairs, pairs.formulas
        self._slicer = Slicer()
        self._arithmetic = arithmetic = Arithmetic(budget)
        expressions = pairs.formulas.expressions
        self._decide = cache(lambda terms: arithmetic.decide(expressions(terms)))
        self._try = cache(lambda terms: arithmetic.refute(expressions(terms)))
        self._is_contradictory = cache(lambda terms: arithmetic.is_contradictory(expressions(terms)))
        self._by_last_boundary = cache(self._split_on_last_boundary)
        self._tables = Tables(pairs, lambda facts, claims: self.implied(facts, pairs.one_thread, claims))
        self._implied: dict[tuple[_Terms, Term], bool] = {}

    def refute(self, goal: Goal) -> Node | Model | Undecided:
        """A model satisfies all of the goal."""
        if quick := self.refute_quickly(goal) or self._by_tables(goal):
            return quick
        focus = (*goal.phase, *goal.supposed)
        verdict = self._settle(
            goal.hypotheses, [*focus, *self._slicer.linked(focus, goal.facts, goal.setting)]
        )
        return self._settle(goal.hypotheses, goal.hypotheses) if isinstance(verdict, Model) else verdict

    def refute_without_model(self, goal: Goal) -> Node | None:
        focus = (*goal.phase, *goal.supposed)
        linked = self._slicer.linked(focus, goal.facts, goal.setting)
        quick = self.refute_quickly(goal) or self._by_tables(goal)
        return quick or self.attempt(goal.hypotheses, [*focus, *linked])

    def is_plainly_refuted(self, goal: Goal) -> bool:
        focus = (*goal.phase, *goal.supposed)
        return self._is_contradictory((*focus, *self._slicer.lean(focus, goal.facts, goal.setting)))

    def refute_quickly(self, goal: Goal) -> Node | None:
        return next(filter(None, self._attempts(goal)), None)

    def is_refuted(self, goal: Goal) -> bool:
        """For guesses, so it tries only the quick ways."""
        return self.refute_quickly(goal) is not None

    def is_contradictory(self, hypotheses: _Terms) -> bool:
        """Gives up early, so a contradiction may be missed."""
        return self._is_contradictory(tuple(self._slicer.lean((), (), hypotheses)))

    def implied(
        self, facts: Sequence[Term], setting: Sequence[Term], claims: Sequence[Term], lean: bool = True
    ) -> list[bool]:
        """Gives up early, so a claim that holds may be missed."""
        given = tuple((self._slicer.lean if lean else self._slicer.linked)(claims, facts, setting))
        fresh = [claim for claim in dict.fromkeys(claims) if (given, claim) not in self._implied]
        if fresh:
            verdicts = self._arithmetic.implied(
                self._formulas.expressions(given), self._formulas.expressions(fresh)
            )
            self._implied |= {(given, claim): verdict for claim, verdict in zip(fresh, verdicts, strict=True)}
        return [self._implied[given, claim] for claim in claims]

    def _attempts(self, goal: Goal) -> Iterator[Node | None]:
        is_of_one_thread = goal.purpose is Purpose.BOUNDS or goal.setting is self._pairs.one_thread
        if not is_of_one_thread and self.is_contradictory(goal.setting):
            yield self.by_part(replace(goal, phase=(), supposed=(), facts=()), goal.hypotheses)
        if goal.access_pair:
            if any(is_intricate(*each) for each in self._offsets(goal.steps)):
                yield self._by_tables(goal)
            yield self._digit_by_digit(goal)
            yield self._layout_by_layout(goal)
        if goal.purpose is Purpose.APART_WITHIN and any(term.operands for term in goal.phase):
            yield self._forgetting_history(goal)
        yield self.by_part(goal, goal.hypotheses)

    def _forgetting_history(self, goal: Goal) -> Node | None:
        """Shows which carried values are equal in the two threads, then drops how the threads got there."""
        present = [fact for fact in goal.facts if not origin_of(fact)]
        history = tuple(filter(_is_history, goal.facts))
        guesses = self._alike_values(
            goal, [*goal.supposed, *self._slicer.lean(goal.supposed, present, goal.setting)]
        )
        alike = list(compress(guesses, self.implied((*goal.phase, *history), goal.setting, guesses)))
        kept = self._slicer.lean((*alike, *goal.supposed), present, goal.setting)

        rest = self.attempt((*alike, *goal.hypotheses), [*alike, *goal.supposed, *kept])
        for at, claim in enumerate(alike):
            denied = Goal(goal.purpose, (negation(claim),), history, goal.setting, phase=goal.phase)
            why = rest and self.by_part(denied, (negation(claim), *alike[at + 1 :], *goal.hypotheses))
            rest = rest and why and node("Refutation.Showing", self._data(claim), why, rest)
        return rest

    def _offsets(self, steps: Sequence[Description]) -> Iterator[tuple[Term, _Terms]]:
        """Each with the facts that hold of its thread."""
        for step in steps:
            access = step.statement and access_of(step.statement)
            if access and (offset := term_of(step.earlier, self._formulas.of(access.offset))):
                yield offset, step.later.facts

    def tabulated(self, steps: Sequence[Description], first: Renaming, second: Renaming) -> Comparison | None:
        """What tables show of the offsets of two accesses, whose variables these rename."""
        offsets = list(self._offsets(steps))
        if len(offsets) < 2 or not any(is_computed(each) for each, _ in offsets):
            return None
        mine, theirs = (self._tables.of(*each) for each in offsets)
        return self._tables.compare(mine, theirs, first, second) if mine and theirs else None

    def _by_tables(self, goal: Goal) -> Node | None:
        compared = goal.access_pair and self.tabulated(goal.steps, self._pairs.first, self._pairs.second)
        if not compared:
            return None
        law = (compared.law,)
        rest = self.by_part(replace(goal, supposed=law + goal.supposed), law + goal.hypotheses)
        return rest and node("Refutation.Tabulating", *compared.operands, rest)

    def _digit_by_digit(self, goal: Goal) -> Node | None:
        """For two accesses with one formula for their offsets, shows its digits equal one at a time."""
        offsets = {offset for offset, _ in self._offsets(goal.steps)}
        offset = offsets.pop() if len(offsets) == 1 else None
        digits = offset and digits_of(self._pairs, offset, goal.supposed)
        if not digits:
            return None
        known, reasons = (*(each.law for each in reversed(digits.laws)), *goal.hypotheses), {}
        for claim, given in digits.claims.items():
            denial = negation(claim)
            reasons[claim] = self.by_part(
                replace(goal, phase=(), supposed=(denial, *given)), (denial, *known)
            )
            if reasons[claim] is None:
                return None
            known = (claim, *known)
        rest = self.by_part(replace(goal, supposed=digits.conclusion), known)
        for claim, why in reversed(reasons.items()):
            rest = rest and why and node("Refutation.Showing", self._data(claim), why, rest)
        for law in reversed(digits.laws):
            terms = map(self._data, (law.number, law.product, law.first, law.second))
            rest = rest and node("Refutation.Regrouping", *terms, rest)
        return rest

    def _layout_by_layout(self, goal: Goal) -> Node | None:
        """Where an argument chooses how offsets are computed, both threads compute them alike."""
        choices = (part for term in goal.supposed for part in term.subterms() if part.head is SELECT)
        tests = (choice.operands[0] for choice in choices)
        test = next((each for each in tests if all(isinstance(u.head, Param) for u in each.unknowns)), None)

        def case(taken: Term, taking: SelectFolder) -> Node | None:
            phase, supposed, facts, setting = (
                tuple(map(taking, part)) for part in (goal.phase, goal.supposed, goal.facts, goal.setting)
            )
            part = Goal(goal.purpose, (taken, *supposed), facts, setting, phase=phase)
            return self.by_part(part, (taken, *phase, *supposed, *facts, *setting))

        return None if test is None else self._splitting(test, case)

    def _splitting(self, test: Term, case: Callable[[Term, SelectFolder], Node | None]) -> Node | None:
        yes = case(test, SelectFolder(self._formulas, test, True))
        no = yes and case(negation(test), SelectFolder(self._formulas, test, False))
        return yes and no and node("Refutation.Splitting", self._data(test), yes, no)

    def _alike_values(self, goal: Goal, within: Sequence[Term]) -> list[Term]:
        """That the two threads' copies are equal, for each carried value that both have."""
        used = unknowns_in(within)
        first, second = ([origin_of(fact) for fact in step.later.facts] for step in goal.steps)
        guesses = (self._pairs.alike(name) for name in first if name and name in second)
        return [guess for guess in guesses if not used.isdisjoint(guess.operands)]

    def by_part(self, part: Goal, hypotheses: _Terms) -> Node | None:
        """Refutes the hypotheses by a lean slice of some of them."""
        focus = (*part.phase, *part.supposed)
        lean = self._slicer.lean(focus, part.facts, part.setting)
        narrowing = Narrowing.of(hypotheses, connected([*focus, *lean], part.setting) if focus else lean)
        rest = self._by_last_boundary(
            narrowing.kept, part.phase[0] if part.phase else self._formulas.true, _MOST_SPLITS
        )
        return rest and narrowing.then(rest)

    def _split_on_last_boundary(self, hypotheses: _Terms, same_boundary: Term, splits: int) -> Node | None:
        """Goes through the boundaries that the threads may have come from. Most pairs plainly differ."""
        if self._formulas.false in hypotheses:
            return node("Refutation.Evident")
        choice = next((side for side in same_boundary.operands if side.head is SELECT), None)
        if choice is None or splits == 0:
            verdict = self._try(hypotheses)
            return by_core(verdict) if isinstance(verdict, Valid) else None
        return self._splitting(
            choice.operands[0],
            lambda taken, taking: self._by_last_boundary(
                (taken, *map(taking, hypotheses)), taking(same_boundary), splits - 1
            ),
        )

    def _data(self, term: Term) -> Node:
        return expression(self._formulas.expression(term))

    def attempt(self, hypotheses: _Terms, wanted: Sequence[Term]) -> Node | None:
        narrowing = Narrowing.of(hypotheses, wanted)
        verdict = self._try(narrowing.kept)
        return narrowing.then(by_core(verdict)) if isinstance(verdict, Valid) else None

    def _settle(self, hypotheses: _Terms, wanted: Sequence[Term]) -> Node | Model | Undecided:
        narrowing = Narrowing.of(hypotheses, wanted)
        verdict = self._decide(narrowing.kept)
        return narrowing.then(by_core(verdict)) if isinstance(verdict, Valid) else verdict


def _is_history(fact: Term) -> bool:
    """Says where a value came from, as opposed to a condition met since."""
    return fact.head in (SELECT, Op.EITHER) or (fact.head is Op.EQ and isinstance(fact.operands[0].head, Var))
