"""Linear inequalities over the integers, by Fourier-Motzkin elimination with rounding.

After Pugh, "The Omega Test" (1991). Each row remembers its parents, so a contradiction explains itself.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from math import gcd

from cuq_lsp.prove.arith import polynomial as poly
from cuq_lsp.prove.arith.formula import Nonneg
from cuq_lsp.prove.arith.polynomial import Monomial

_MOST_ROWS = 600
_BOUND_ROUNDS = 3

Weights = dict[Monomial, int]


class TooHard(Exception):
    """A counted limit was reached."""


@dataclass(eq=False, slots=True)
class Row:
    """`weights . x + constant >= 0`: a given fact, or the sum of its parents over `divisor`."""

    weights: Weights
    constant: int
    given: Nonneg | None = None
    parents: "tuple[tuple[int, Row], ...]" = ()
    divisor: int = 1
    rounded: bool = False


@dataclass(frozen=True)
class Contradiction:
    row: Row


@dataclass(frozen=True)
class Gap:
    """No integer was found between two bounds; splitting on whether this one is tight makes progress."""

    row: Row


def solve(facts: Iterable[Nonneg]) -> Weights | Contradiction | Gap:
    """Values for the monomials, if there are any. Those left out are 0."""
    rows = [
        Row(dict(poly.varying(fact.polynomial)), poly.constant_of(fact.polynomial), fact) for fact in facts
    ]
    outcome = _eliminated(rows)
    if isinstance(outcome, Gap) and (bounds := _rounded_bounds(rows)):
        with suppress(TooHard):
            return _eliminated([*rows, *bounds])
    return outcome


def _rounded_bounds(rows: list[Row]) -> list[Row]:
    """Of single unknowns, as `t / 8 <= 31` follows from `t <= 255`. Elimination may lose them."""
    best: dict[tuple[Monomial, bool], Row] = {}  # True for a lower bound
    for row in rows * _BOUND_ROUNDS:
        for x, k in row.weights.items():
            others = [best.get((y, j < 0)) for y, j in row.weights.items() if y != x]
            if None in others:
                continue
            used = [(y, each) for each in others if each for y in each.weights]
            constant = (row.constant + sum(abs(row.weights[y]) * each.constant for y, each in used)) // abs(k)
            if (x, k > 0) not in best or constant < best[x, k > 0].constant:
                bound = row
                for y, each in used:
                    bound = _combine(1, bound, abs(bound.weights[y]), each)
                best[x, k > 0] = bound
    return [row for row in best.values() if row.rounded]


def _eliminated(rows: list[Row]) -> Weights | Contradiction | Gap:
    system = _System()
    try:
        for row in rows:
            system.add(row)
        while system.rows:
            system.eliminate()
    except _Found as found:
        return Contradiction(found.args[0])
    return system.values()


class _Found(Exception):
    pass


@dataclass
class _System:
    rows: dict[frozenset[tuple[Monomial, int]], Row] = field(
        default_factory=dict
    )  # the tightest of each slope
    equations: list[tuple[Row, Row]] = field(default_factory=list)
    history: list[tuple[Monomial, list[Row] | Weights]] = field(default_factory=list)

    def add(self, row: Row) -> None:
        if not row.weights:
            if row.constant < 0:
                raise _Found(row)
            return
        slope = frozenset(row.weights.items())
        known = self.rows.get(slope)
        if known is not None and known.constant <= row.constant:
            return
        self.rows[slope] = row
        opposite = self.rows.get(frozenset([(x, -k) for x, k in row.weights.items()]))
        if opposite is not None and row.constant + opposite.constant <= 0:
            self.add(_combine(1, row, 1, opposite))
            self.equations.append((row, opposite))

    def eliminate(self) -> None:
        if len(self.rows) > _MOST_ROWS:
            raise TooHard
        if not self.equations:
            self._project(self._cheapest())
            return
        row, opposite = min(
            self.equations, key=lambda pair: (min(map(abs, pair[0].weights.values())), len(pair[0].weights))
        )
        x = min(row.weights, key=lambda x: abs(row.weights[x]))
        if abs(row.weights[x]) > 1:
            self._shear(x, {y: k // row.weights[x] for y, k in row.weights.items() if y != x})
            return
        self.history.append((x, [row, opposite]))
        for other in self._remove(x):
            half = opposite if other.weights[x] * row.weights[x] > 0 else row
            self.add(_combine(1, other, abs(other.weights[x]), half))

    def values(self) -> Weights | Gap:
        values: Weights = {}
        for x, step in reversed(self.history):
            if isinstance(step, dict):
                values[x] = values.get(x, 0) - sum(k * values.get(y, 0) for y, k in step.items())
                continue
            slack = [
                (row, row.constant + sum(k * values.get(y, 0) for y, k in row.weights.items()))
                for row in step
            ]
            value = max(
                (-(rest // row.weights[x]) for row, rest in slack if row.weights[x] > 0), default=None
            )
            high = min((rest // -row.weights[x] for row, rest in slack if row.weights[x] < 0), default=None)
            if value is not None and high is not None and value > high:
                broken = [row for row, rest in slack for v in (value, high) if rest + row.weights[x] * v < 0]
                return Gap(min(broken, key=lambda row: abs(row.weights[x])))
            value = 0 if value is None else max(value, 0)
            values[x] = value if high is None else min(value, high)
        return values

    def _remove(self, x: Monomial) -> list[Row]:
        removed = [self.rows.pop(slope) for slope in [s for s, row in self.rows.items() if x in row.weights]]
        self.equations = [pair for pair in self.equations if x not in pair[0].weights]
        return removed

    def _shear(self, x: Monomial, shares: Weights) -> None:
        """Lets `x` stand for `x + shares . others`, a change of basis that keeps integers integral."""
        self.history.append((x, shares))
        for row in self._remove(x):
            moved = _sum(1, row.weights, -row.weights[x], shares)
            self.add(Row(moved, row.constant, parents=((1, row),)))

    def _cheapest(self) -> Monomial:
        """Prefers an unknown that loses no integer information, then one that makes few new rows."""
        bounds: dict[Monomial, tuple[list[int], list[int]]] = {}
        for row in self.rows.values():
            for x, k in row.weights.items():
                bounds.setdefault(x, ([], []))[k < 0].append(abs(k))

        def cost(x: Monomial) -> tuple[int, int]:
            lower, upper = bounds[x]
            loss = min(max(lower, default=1), max(upper, default=1))
            return loss, len(lower) * len(upper) - len(lower) - len(upper)

        return min(bounds, key=cost)

    def _project(self, x: Monomial) -> None:
        rows = self._remove(x)
        self.history.append((x, rows))
        uppers = [row for row in rows if row.weights[x] < 0]
        for lower in (row for row in rows if row.weights[x] > 0):
            for upper in uppers:
                self.add(_combine(-upper.weights[x], lower, lower.weights[x], upper))


def _combine(j: int, first: Row, k: int, second: Row) -> Row:
    weights = _sum(j, first.weights, k, second.weights)
    constant = j * first.constant + k * second.constant
    divisor = gcd(*weights.values()) or 1
    if divisor > 1:
        weights = {x: weight // divisor for x, weight in weights.items()}
    return Row(
        weights, constant // divisor, None, ((j, first), (k, second)), divisor, constant % divisor != 0
    )


def _sum(j: int, first: Weights, k: int, second: Weights) -> Weights:
    result = dict(first) if j == 1 else {x: j * weight for x, weight in first.items()}
    for x, weight in second.items():
        if total := result.get(x, 0) + k * weight:
            result[x] = total
        else:
            result.pop(x, None)
    return result
