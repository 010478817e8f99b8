"""Refuting a small set of formulas by case splits, as `Steps.closes` in `coq/Arith/Check.v` replays it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import islice
from math import lcm

from cuq_lsp.base.budget import Budget
from cuq_lsp.prove.arith import omega
from cuq_lsp.prove.arith import polynomial as poly
from cuq_lsp.prove.arith.formula import Algebra, Disj, Fact, Formula, Nonneg
from cuq_lsp.prove.arith.omega import Contradiction, Gap, Row, TooHard

_MOST_SOLVES = 4000
_MOST_SPLITS = 1500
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
    return _Tableau(algebra, budget).close(facts, {}, 0)


@dataclass(frozen=True, eq=False)
class _Group:
    """Inequalities that share no monomial with the others, and so are solved alone."""

    monomials: frozenset[poly.Monomial]
    inequalities: dict[Nonneg, None]


_Groups = dict[poly.Monomial, _Group]


class _Tableau:
    def __init__(self, algebra: Algebra, budget: Budget) -> None:
        self._algebra, self._budget = algebra, budget
        self._solved: dict[_Group, Refutation | omega.Weights | Gap] = {}
        self._learned: list[Refutation] = []
        self._groups: dict[frozenset[Nonneg], _Group] = {}
        self._unions: dict[tuple[Nonneg | _Group | None, ...], _Group] = {}

    def close(self, facts: Facts, groups: _Groups, depth: int) -> Refutation:
        """`groups` has some of the facts."""
        if depth > _DEEPEST or len(self._learned) > _MOST_SPLITS:
            raise TooHard
        if known := next((proof for proof in self._learned if facts.keys() >= proof.needs), None):
            return known
        groups, _ = self._joined(groups, facts)
        outcomes = [self._solve(group) for group in dict.fromkeys(groups.values())]
        if absurd := next((each for each in outcomes if isinstance(each, Refutation)), None):
            return absurd
        if gap := next((each for each in outcomes if isinstance(each, Gap)), None):
            proof = self._splinter(gap.row, facts, groups, depth)
        else:
            values = {x: value for each in outcomes if isinstance(each, dict) for x, value in each.items()}
            choice = self._choose(facts, groups, values)
            proof = self._split(choice, (choice.left, choice.right), facts, groups, depth)
        self._learned.append(proof)
        return proof

    def _joined(self, groups: _Groups, facts: Iterable[Fact]) -> tuple[_Groups, list[_Group]]:
        """All the groups once the facts are added, and those that are new."""
        joined, changed = dict(groups), []
        for fact in facts:
            if isinstance(fact, Nonneg):
                place = next(iter(fact.monomials), ())
                if (group := self._union(joined, fact)) is not joined.get(place):
                    joined.update(dict.fromkeys(group.monomials or [place], group))
                    changed.append(place)
        return joined, list(dict.fromkeys(map(joined.__getitem__, changed)))

    def _union(self, groups: _Groups, fact: Nonneg) -> _Group:
        """Of the fact and the groups that it touches. Equal groups are one object."""
        key = (fact, *map(groups.get, fact.monomials))
        if key not in self._unions:
            touched = list(dict.fromkeys(filter(None, map(groups.get, fact.monomials))))
            inequalities = {each: None for group in touched for each in group.inequalities} | {fact: None}
            whole = _Group(fact.monomials.union(*(group.monomials for group in touched)), inequalities)
            self._unions[key] = self._groups.setdefault(frozenset(inequalities), whole)
        return self._unions[key]

    def _solve(self, group: _Group) -> Refutation | omega.Weights | Gap:
        if group not in self._solved:
            self._budget.check()
            if len(self._solved) > _MOST_SOLVES:
                raise TooHard
            outcome = omega.solve(group.inequalities)
            if isinstance(outcome, Contradiction):
                derivation = _Derivation(self._algebra)
                negative = derivation.sum_for(outcome.row)
                self._solved[group] = derivation.before(Absurd(negative, frozenset(negative)))
            else:
                self._solved[group] = outcome
        return self._solved[group]

    def _is_refuted(self, group: _Group) -> bool:
        return not isinstance(self._solve(group), (dict, Gap))

    def _choose(self, facts: Facts, groups: _Groups, values: omega.Weights) -> Disj:
        """Any disjunction with only one case left open; else one that the values violate.

        Clauses come last, because what follows seldom depends on how two things differ.
        """
        pending = [fact for fact in reversed(facts) if isinstance(fact, Disj) and not _settled(fact, facts)]
        violated = [fact for fact in pending if not fact.holds(values)]
        if not violated:
            raise TooHard
        clauses = [fact for fact in pending if fact.is_clause]

        def open_cases(fact: Disj, helpers: Sequence[Disj]) -> Iterator[Formula]:
            return (case for case in fact.alternatives if self._is_open(case, groups, helpers))

        rounds = ((violated, (), 0), (violated, (), 1), (pending, (), 1), (pending, clauses, 1))
        for candidates, helpers, most in rounds:
            for candidate in candidates:
                if next(islice(open_cases(candidate, helpers), most, None), None) is None:
                    return candidate
        splits = [fact for fact in pending if not fact.is_clause] or violated
        return min(splits, key=lambda fact: (fact not in violated, len(list(open_cases(fact, clauses)))))

    def _is_open(self, case: Formula, groups: _Groups, clauses: Sequence[Disj] = ()) -> bool:
        """False if the case is refuted, at most with the help of one of the clauses."""
        if isinstance(case, Nonneg) and not clauses:
            return not self._is_refuted(self._union(groups, case))
        extended, fresh = self._joined(groups, case.facts)
        if any(map(self._is_refuted, fresh)):
            return False
        inner = (fact for fact in case.facts if isinstance(fact, Disj))
        if not all(
            any(self._is_open(each, extended, clauses) for each in fact.alternatives) for fact in inner
        ):
            return False
        changed = frozenset[poly.Monomial]().union(*(group.monomials for group in fresh))
        touched = (each for each in clauses if not changed.isdisjoint(each.monomials))
        return all(any(self._is_open(literal, extended) for literal in each.literals) for each in touched)

    def _split(
        self, fact: Fact, cases: tuple[Formula, Formula], facts: Facts, groups: _Groups, depth: int
    ) -> Refutation:
        branches, needs = [], {fact}
        for case in cases:
            extended = facts | dict.fromkeys(case.facts)
            if isinstance(case, Disj) and (case is cases[1] or not self._is_open(case, groups)):
                proof = self._split(case, (case.left, case.right), extended, groups, depth)
            else:
                proof = self.close(extended, groups, depth + 1)
            if facts.keys() >= proof.needs:
                return proof
            branches.append((case, proof))
            needs |= proof.needs.difference(case.facts)
        return Split(fact, tuple(branches), frozenset(needs))

    def _splinter(self, row: Row, facts: Facts, groups: _Groups, depth: int) -> Refutation:
        derivation = _Derivation(self._algebra)
        bound = derivation.fact_for(row)
        below = self._algebra.below
        cases = below(0, bound.polynomial, poly.ZERO), below(1, poly.ZERO, bound.polynomial)
        return derivation.before(self._split(bound, cases, facts | {bound: None}, groups, depth))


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
