"""Puts goals to the arithmetic prover: a small part first, and never the same part twice."""

from collections.abc import Iterator, Sequence
from functools import cache

from cuq_lsp.arith.decide import Arithmetic, Model, Undecided, Valid
from cuq_lsp.arith.terms import SELECT, Term
from cuq_lsp.base.budget import Budget
from cuq_lsp.coq.terms import expression
from cuq_lsp.kernel.expr import Op, Var
from cuq_lsp.prove.formulas import negation
from cuq_lsp.prove.obligations import Goal, Purpose
from cuq_lsp.prove.pairs import Pairs
from cuq_lsp.prove.refutation import Narrowing, Refutation
from cuq_lsp.prove.slicing import Slicer, origin_of

_Terms = tuple[Term, ...]


class Solver:
    def __init__(self, pairs: Pairs, budget: Budget) -> None:
        self._pairs, self._formulas = pairs, pairs.formulas
        self._slicer = Slicer(pairs.formulas)
        self._arithmetic = arithmetic = Arithmetic(budget)
        expressions = pairs.formulas.expressions
        self._decide = cache(lambda terms: arithmetic.decide(expressions(terms)))
        self._try = cache(lambda terms: arithmetic.refute(expressions(terms)))
        self._is_contradictory = cache(lambda terms: arithmetic.is_contradictory(expressions(terms)))
        self._implied: dict[tuple[_Terms, Term], bool] = {}

    def refute(self, goal: Goal) -> Refutation | Model | Undecided:
        """A model satisfies all of the goal."""
        if quick := next(filter(None, self._attempts(goal)), None):
            return quick
        focus = (*goal.phase, *goal.supposed)
        verdict = self._settle(
            goal.hypotheses, [*focus, *self._slicer.linked(focus, goal.facts, goal.setting)]
        )
        return self._settle(goal.hypotheses, goal.hypotheses) if isinstance(verdict, Model) else verdict

    def is_contradictory(self, hypotheses: _Terms) -> bool:
        """Gives up early, so a contradiction may be missed."""
        return self._is_contradictory(tuple(self._slicer.lean((), (), hypotheses)))

    def implied(self, facts: Sequence[Term], setting: Sequence[Term], claims: Sequence[Term]) -> list[bool]:
        """Gives up early, so a claim that holds may be missed."""
        given = tuple(self._slicer.lean(claims, facts, setting))
        fresh = [claim for claim in dict.fromkeys(claims) if (given, claim) not in self._implied]
        if fresh:
            verdicts = self._arithmetic.implied(
                self._formulas.expressions(given), self._formulas.expressions(fresh)
            )
            self._implied |= {(given, claim): verdict for claim, verdict in zip(fresh, verdicts, strict=True)}
        return [self._implied[given, claim] for claim in claims]

    def _attempts(self, goal: Goal) -> Iterator[Refutation | None]:
        if self.is_contradictory(goal.setting):
            yield self._lean(goal.hypotheses, (), (), goal.setting)
        if goal.purpose is Purpose.APART_WITHIN and any(term.operands for term in goal.phase):
            yield self._forgetting_history(goal)
        yield self._lean(goal.hypotheses, (*goal.phase, *goal.supposed), goal.facts, goal.setting)

    def _forgetting_history(self, goal: Goal) -> Refutation | None:
        """Shows which carried values are equal in the two threads, then drops how the threads got there."""
        present = [fact for fact in goal.facts if not origin_of(fact)]
        kept = self._slicer.lean(goal.supposed, present, goal.setting)
        used = frozenset[Term]().union(*map(self._formulas.unknowns, (*goal.supposed, *kept)))
        history = [*goal.phase, *(fact for fact in goal.facts if _is_history(fact))]
        guesses = self._alike_values(goal, used)
        holding = [
            claim
            for claim, holds in zip(guesses, self.implied(history, goal.setting, guesses), strict=True)
            if holds
        ]

        hypotheses, shown = goal.hypotheses, []
        for claim in holding:
            if why := self._lean(
                (negation(claim), *hypotheses), (negation(claim), *goal.phase), history, goal.setting
            ):
                shown.append((claim, why))
                hypotheses = (claim, *hypotheses)
        rest = self._attempt(hypotheses, [*(claim for claim, _ in shown), *goal.supposed, *kept])
        for claim, why in reversed(shown if rest else ()):
            rest = rest and Refutation(f"Showing {expression(self._formulas.expression(claim))}", (why, rest))
        return rest

    def _alike_values(self, goal: Goal, used: frozenset[Term]) -> list[Term]:
        names = [name for fact in goal.steps[0].later.facts if (name := origin_of(fact))]
        return [
            self._pairs.alike(name)
            for name in names
            if {self._pairs.first(name), self._pairs.second(name)} <= used
        ]

    def _lean(
        self, hypotheses: _Terms, focus: _Terms, facts: Sequence[Term], setting: _Terms
    ) -> Refutation | None:
        return self._attempt(hypotheses, [*focus, *self._slicer.lean(focus, facts, setting)])

    def _attempt(self, hypotheses: _Terms, wanted: Sequence[Term]) -> Refutation | None:
        narrowing = Narrowing.of(hypotheses, wanted)
        verdict = self._try(narrowing.kept)
        return narrowing.then(_by(verdict)) if isinstance(verdict, Valid) else None

    def _settle(self, hypotheses: _Terms, wanted: Sequence[Term]) -> Refutation | Model | Undecided:
        narrowing = Narrowing.of(hypotheses, wanted)
        verdict = self._decide(narrowing.kept)
        return narrowing.then(_by(verdict)) if isinstance(verdict, Valid) else verdict


def _by(valid: Valid) -> Refutation:
    return Refutation(f"Arithmetic {valid.evidence}")


def _is_history(fact: Term) -> bool:
    """Says where a value came from, as opposed to a condition met since."""
    return fact.head in (SELECT, Op.EITHER) or (fact.head is Op.EQ and isinstance(fact.operands[0].head, Var))
