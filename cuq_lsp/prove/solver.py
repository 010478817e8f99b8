"""Puts goals to the arithmetic prover, cut down to what bears on them and never the same one twice."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from cuq_lsp.arith.decide import Arithmetic, Model, Undecided, Valid
from cuq_lsp.arith.terms import Term
from cuq_lsp.base.budget import Budget
from cuq_lsp.kernel.expr import Param
from cuq_lsp.prove.formulas import Formulas
from cuq_lsp.prove.obligations import Goal


@dataclass(frozen=True)
class Refutation:
    chosen: int  # a bit for each hypothesis that the evidence speaks of
    evidence: str


class Solver:
    def __init__(self, formulas: Formulas, budget: Budget) -> None:
        self._formulas = formulas
        self._arithmetic = Arithmetic(budget)
        self._decided: dict[tuple[Term, ...], Valid | Model | Undecided] = {}
        self._contradictory: dict[tuple[Term, ...], bool] = {}
        self._implied: dict[tuple[tuple[Term, ...], Term], bool] = {}

    def refute(self, goal: Goal) -> Refutation | Model | Undecided:
        """A model satisfies all of the goal."""
        hypotheses = goal.hypotheses
        if self.is_contradictory(goal.setting):
            return self._refute_by(goal.setting, hypotheses)
        narrow = self._refute_by(
            (*goal.supposed, *self._bearing_on(goal.supposed, goal.facts, goal.setting)), hypotheses
        )
        if isinstance(narrow, Refutation) or (isinstance(narrow, Undecided) and narrow.solver_refutes):
            return narrow
        return self._refute_by(hypotheses, hypotheses)

    def is_contradictory(self, hypotheses: tuple[Term, ...]) -> bool:
        if hypotheses not in self._contradictory:
            self._contradictory[hypotheses] = self._arithmetic.is_contradictory(
                self._formulas.expressions(hypotheses)
            )
        return self._contradictory[hypotheses]

    def implied(self, facts: Sequence[Term], setting: Sequence[Term], claims: Sequence[Term]) -> list[bool]:
        """Gives up early, so a claim that holds may be missed."""
        given = tuple(self._bearing_on(claims, facts, setting))
        fresh = [claim for claim in dict.fromkeys(claims) if (given, claim) not in self._implied]
        if fresh:
            verdicts = self._arithmetic.implied(
                self._formulas.expressions(given), self._formulas.expressions(fresh)
            )
            self._implied |= {(given, claim): verdict for claim, verdict in zip(fresh, verdicts, strict=True)}
        return [self._implied[given, claim] for claim in claims]

    def _refute_by(
        self, wanted: Iterable[Term], hypotheses: Sequence[Term]
    ) -> Refutation | Model | Undecided:
        missing, chosen, bits = set(wanted) - {self._formulas.true}, [], 0
        for position, hypothesis in enumerate(hypotheses):
            if hypothesis in missing:
                missing.remove(hypothesis)
                chosen.append(hypothesis)
                bits |= 1 << position
        key = tuple(chosen)
        if key not in self._decided:
            self._decided[key] = self._arithmetic.decide(self._formulas.expressions(key))
        verdict = self._decided[key]
        return Refutation(bits, verdict.evidence) if isinstance(verdict, Valid) else verdict

    def _bearing_on(
        self, focus: Sequence[Term], facts: Sequence[Term], setting: Sequence[Term]
    ) -> list[Term]:
        """Leaves out the facts about loaded values and counters that nothing links to the focus."""
        unknowns = self._formulas.unknowns
        placed = frozenset[Term]().union(*map(unknowns, setting))  # these would link everything
        linked = set[Term]().union(*map(unknowns, focus)) - placed
        apart = {fact: links for fact in facts if (links := unknowns(fact) - placed)}
        while joining := [fact for fact, links in apart.items() if not linked.isdisjoint(links)]:
            linked.update(*map(apart.pop, joining))
        kept = [fact for fact in facts if fact not in apart]
        mentioned = set[Term]().union(*map(unknowns, (*focus, *kept)))
        return kept + [fact for fact in setting if not _bounds_idle_argument(unknowns(fact), mentioned)]


def _bounds_idle_argument(unknowns: frozenset[Term], mentioned: set[Term]) -> bool:
    return (
        len(unknowns) == 1
        and all(isinstance(each.head, Param) for each in unknowns)
        and not unknowns <= mentioned
    )
