"""Refuting a small set of formulas by case splits, as `Steps.closes` in `coq/Arith/Check.v` replays it."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction
from itertools import islice
from math import lcm

from cuq_lsp.arith import omega
from cuq_lsp.arith import polynomial as poly
from cuq_lsp.arith.formula import Algebra, Disj, Fact, Formula, Nonneg
from cuq_lsp.arith.omega import Contradiction, Gap, Row, TooHard
from cuq_lsp.base.budget import Budget

_MOST_SOLVES = 4000
_DEEPEST = 120

Sum = Mapping[Nonneg, int]
Facts = dict[Fact, None]


@dataclass(frozen=True)
class Absurd:
    negative: Sum
    needs: frozenset[Fact]


@dataclass(frozen=True)
class Derive:
    rounded: Sum
    result: Nonneg
    then: "Refutation"
    needs: frozenset[Fact]


@dataclass(frozen=True)
class Split:
    """On the sides of a disjunction, or on whether an inequality is tight."""

    fact: Fact
    branches: "tuple[tuple[Formula, Refutation], ...]"
    needs: frozenset[Fact]


Refutation = Absurd | Derive | Split


def refute(formulas: Iterable[Formula], algebra: Algebra, budget: Budget) -> Refutation:
    """Raises `TooHard` at a counted limit, or if the formulas can all hold."""
    facts = dict.fromkeys(fact for formula in formulas for fact in formula.facts)
    return _Tableau(algebra, budget).close(facts, 0)


class _Tableau:
    def __init__(self, algebra: Algebra, budget: Budget) -> None:
        self._algebra, self._budget = algebra, budget
        self._solved: dict[frozenset[Nonneg], omega.Weights | Gap] = {}
        self._learned: list[Refutation] = []
        self._solves = 0

    def close(self, facts: Facts, depth: int) -> Refutation:
        if depth > _DEEPEST:
            raise TooHard
        outcome = self._solve(facts)
        if isinstance(outcome, Refutation):
            return outcome
        if isinstance(outcome, Gap):
            proof = self._splinter(outcome.row, facts, depth)
        else:
            choice = self._choose(facts, outcome)
            proof = self._split(choice, (choice.left, choice.right), facts, depth)
        self._learned.append(proof)
        return proof

    def _solve(self, facts: Facts) -> Refutation | omega.Weights | Gap:
        for proof in self._learned:
            if proof.needs <= facts.keys():
                return proof
        inequalities = [fact for fact in facts if isinstance(fact, Nonneg)]
        key = frozenset(inequalities)
        if key not in self._solved:
            self._budget.check()
            self._solves += 1
            if self._solves > _MOST_SOLVES:
                raise TooHard
            outcome = omega.solve(inequalities)
            if isinstance(outcome, Contradiction):
                derivation = _Derivation(self._algebra)
                negative = derivation.sum_for(outcome.row)
                self._learned.append(derivation.before(Absurd(negative, frozenset(negative))))
                return self._learned[-1]
            self._solved[key] = outcome
        return self._solved[key]

    def _choose(self, facts: Facts, values: omega.Weights) -> Disj:
        """Any disjunction with only one case left open; else one that the values violate, with fewest."""
        pending = [fact for fact in facts if isinstance(fact, Disj) and not _settled(fact, facts)]
        violated = [fact for fact in pending if not fact.holds(values)]
        if not violated:
            raise TooHard
        for candidate in dict.fromkeys(violated + pending):
            if next(islice(self._open_cases(candidate, facts), 1, None), None) is None:
                return candidate
        return min(violated, key=lambda candidate: len(list(self._open_cases(candidate, facts))))

    def _open_cases(self, fact: Disj, facts: Facts) -> Iterator[Formula]:
        for case in fact.alternatives:
            if not isinstance(self._solve(facts | dict.fromkeys(case.facts)), Refutation):
                yield case

    def _split(self, fact: Fact, cases: tuple[Formula, ...], facts: Facts, depth: int) -> Refutation:
        branches, needs = [], {fact}
        for case in cases:
            extended = facts | dict.fromkeys(case.facts)
            if isinstance(case, Disj):
                proof = self._split(case, (case.left, case.right), extended, depth)
            else:
                proof = self.close(extended, depth + 1)
            if proof.needs <= facts.keys():
                return proof
            branches.append((case, proof))
            needs |= proof.needs.difference(case.facts)
        return Split(fact, tuple(branches), frozenset(needs))

    def _splinter(self, row: Row, facts: Facts, depth: int) -> Refutation:
        derivation = _Derivation(self._algebra)
        bound = derivation.fact_for(row)
        below = self._algebra.below
        cases = below(0, bound.polynomial, poly.ZERO), below(1, poly.ZERO, bound.polynomial)
        return derivation.before(self._split(bound, cases, facts | {bound: None}, depth))


def _settled(fact: Disj, facts: Facts) -> bool:
    return any(all(part in facts for part in case.facts) for case in fact.alternatives)


class _Derivation:
    """Flattens a row's ancestry into sums of facts, with a separate step only where it was rounded."""

    def __init__(self, algebra: Algebra) -> None:
        self._nonneg: Callable[[poly.Polynomial], Nonneg] = algebra.nonneg
        self._steps: dict[Nonneg, Sum] = {}
        self._shares: dict[Row, Mapping[Nonneg, Fraction | int]] = {}

    def sum_for(self, row: Row) -> Sum:
        shares = self._from_parents(row)
        scale = lcm(*(share.denominator for share in shares.values()))
        return {fact: int(share * scale) for fact, share in shares.items()}

    def fact_for(self, row: Row) -> Nonneg:
        if row.given is not None:
            return row.given
        parts = self.sum_for(row)
        total = poly.total(s for fact, weight in parts.items() for s in poly.scale(fact.polynomial, weight))
        result = self._nonneg(poly.tighten(total))
        self._steps.setdefault(result, parts)
        return result

    def before(self, proof: Refutation) -> Refutation:
        for result, parts in reversed(self._steps.items()):
            if result in proof.needs:
                proof = Derive(parts, result, proof, (proof.needs - {result}).union(parts))
        return proof

    def _from_parents(self, row: Row) -> Mapping[Nonneg, Fraction | int]:
        if row.given is not None:
            return {row.given: 1}
        shares: dict[Nonneg, Fraction | int] = {}
        for weight, parent in row.parents:
            if parent not in self._shares:
                self._shares[parent] = (
                    {self.fact_for(parent): 1} if parent.rounded else self._from_parents(parent)
                )
            factor = weight if row.divisor == 1 else Fraction(weight, row.divisor)
            for fact, share in self._shares[parent].items():
                shares[fact] = shares.get(fact, 0) + share * factor
        return shares
