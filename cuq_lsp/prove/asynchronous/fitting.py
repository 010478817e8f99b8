"""Terms that agree with sampled values. They are only guesses, which the goals then check."""

from collections.abc import Collection, Iterable, Mapping
from itertools import groupby, product
from math import gcd
from typing import NamedTuple

from cuq_lsp.prove.arith.formula import Algebra
from cuq_lsp.prove.arith.polynomial import subtract
from cuq_lsp.prove.arith.terms import SELECT, Term

Points = Iterable[tuple[int, int]]

_LARGEST_DIVISOR = 32
LONGEST_PERIOD = 18
_RANK_PERIODS = (1, 2, 4, 8, 16, 32, 64, 128)


class Line(NamedTuple):
    """`(slope * x + intercept) // divisor`"""

    slope: int
    intercept: int
    divisor: int = 1

    def __call__(self, x: Term) -> Term:
        if not self.slope:
            return x.table.make(self.intercept)
        scaled = x if self.slope == 1 else x * self.slope
        shifted = scaled + self.intercept if self.intercept else scaled
        return shifted if self.divisor == 1 else shifted // self.divisor


def line_through(points: Points) -> Line | None:
    """The one with the least divisor."""
    table = _as_function(points)
    if not table:
        return None
    first, last = min(table), max(table)
    rise = (table[last] - table[first]) / (last - first or 1)
    for divisor in range(1, _LARGEST_DIVISOR + 1):
        nearest = round(rise * divisor)
        for slope in (nearest, nearest - 1, nearest + 1):
            gaps = [divisor * y - slope * x for x, y in table.items()]
            if max(gaps) < min(gaps) + divisor:
                return Line(slope, max(gaps), divisor)
    return None


def cycle_through(points: Points, x: Term) -> Term | None:
    """As the stage of a ring, or the parity of its phase, follows the number of tiles."""
    table = _as_function(points) or {}
    if len(set(table.values())) < 2:
        return None
    for period in range(2, min(LONGEST_PERIOD + 1, len(table))):
        cycle = _as_function((at % period, y) for at, y in table.items())
        if cycle is None or len(cycle) < period:
            continue
        divisors = (divisor for divisor in range(1, period) if period % divisor == 0)
        for divisor, shift in product(divisors, range(period)):
            digits = [((at + shift) % period // divisor, y) for at, y in cycle.items()]
            if (scale := line_through(digits)) and scale.divisor == 1:
                return scale(Line(1, shift, divisor)(x) % (period // divisor))
        return tabulated(x % period, {at: x.table.make(y) for at, y in cycle.items()})
    return None


def tabulated(x: Term, values: Mapping[int, Term]) -> Term:
    """Has these values where `x` is one of their keys."""
    constants = {at: value.head for at, value in values.items() if isinstance(value.head, int)}
    stride = gcd(*(at - min(values) for at in values)) or 1
    if len(constants) == len(values) and (
        line := line_through((at // stride, y) for at, y in constants.items())
    ):
        return line(Line(1, 0, stride)(x))
    if len(constants) < len(values) and (apart := _without_constants(values)):
        return apart[0] + tabulated(x, apart[1])
    *others, (_, default) = values.items()
    chosen = default
    for at, value in others:
        chosen = chosen if value is default else x.table.make(SELECT, x.eq(at), value, chosen)
    return chosen


def _without_constants(values: Mapping[int, Term]) -> tuple[Term, dict[int, Term]] | None:
    """The first of them, and by how much each is greater, if they differ by constants."""
    first, of = next(iter(values.values())), Algebra().polynomial
    gaps = {at: dict(subtract(of(value), of(first))) for at, value in values.items()}
    if not any(gaps.values()) or any(gap.keys() - {()} for gap in gaps.values()):
        return None
    return first, {at: first.table.make(gap.get((), 0)) for at, gap in gaps.items()}


def membership(rank: Term, ranks: Collection[int]) -> Term:
    """Holds of just these ranks, among those that are not negative."""
    span = range(min(ranks), max(ranks) + 1)
    for period in _RANK_PERIODS:
        residues = {each % period for each in ranks}
        if sum(each % period in residues for each in span) == len(ranks):
            in_span = _among(rank, span)
            return in_span if period == 1 else in_span & _among(rank % period, residues)
    return _among(rank, ranks)


def _among(x: Term, values: Collection[int]) -> Term:
    runs = [
        [value for _, value in run] for _, run in groupby(enumerate(sorted(values)), lambda p: p[1] - p[0])
    ]
    whole, *others = ((x.table.make(run[0]) <= x) & (x <= run[-1]) for run in runs)
    for other in others:
        whole = whole | other
    return whole


def _as_function(points: Points) -> dict[int, int] | None:
    table: dict[int, int] = {}
    return table if all(table.setdefault(x, y) == y for x, y in points) else None
