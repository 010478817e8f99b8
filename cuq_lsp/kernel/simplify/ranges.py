"""Interval arithmetic."""

from collections.abc import Sequence
from math import inf

from cuq_lsp.kernel.expr import FloatOp
from cuq_lsp.kernel.simplify.terms import Atom, Kind

# The lowest and highest value. A finite end is an int.
Range = tuple[float, float]

ANY: Range = (-inf, inf)
BOOLEAN: Range = (0, 1)
LONGEST_SHIFT = 256

_HUGE = 2**LONGEST_SHIFT  # ends stay below this, so that they can be added to an infinity
_CONDITIONS = (Kind.EQ, Kind.NE, Kind.LE, Kind.BOTH, Kind.EITHER)
_FLOAT_CONDITIONS = (FloatOp.EQ.value, FloatOp.LT.value, FloatOp.LE.value)


def of_type(bits: int, signed: bool = False) -> Range:
    lowest = -(1 << bits - 1) if signed else 0
    return lowest, lowest + (1 << bits) - 1


def meet(a: Range, b: Range) -> Range:
    return max(a[0], b[0]), min(a[1], b[1])


def hull(a: Range, b: Range) -> Range:
    return min(a[0], b[0]), max(a[1], b[1])


def within(inner: Range, outer: Range) -> bool:
    return outer[0] <= inner[0] and inner[1] <= outer[1]


def add_multiple(total: Range, part: Range, factor: int) -> Range:
    """`total + factor * part`, for a factor that is not 0."""
    if abs(factor) > _HUGE:
        return ANY
    low, high = part if factor > 0 else part[::-1]
    return limited(total[0] + factor * low, total[1] + factor * high)


def limited(low: float, high: float) -> Range:
    if low >= -_HUGE and high <= _HUGE:
        return low, high
    return -inf if low < -_HUGE else min(low, _HUGE), inf if high > _HUGE else max(high, -_HUGE)


def divided(total: Range, factor: int) -> Range:
    """The integers whose multiple by `factor` is in `total`."""
    low, high = total if factor > 0 else (-total[1], -total[0])
    return -_floor(-low, abs(factor)), _floor(high, abs(factor))


def is_condition(atom: Atom) -> bool:
    return atom.kind in _CONDITIONS or (atom.kind is Kind.FLOAT and atom.name in _FLOAT_CONDITIONS)


def by_kind(atom: Atom) -> Range | None:
    """For the atoms whose range does not depend on their arguments."""
    if is_condition(atom):
        return BOOLEAN
    if atom.kind is Kind.WRAP:
        return of_type(atom.number, bool(atom.name))
    if atom.kind is Kind.FLOAT:
        return ANY if atom.name == FloatOp.TO_INT.value else of_type(atom.number)
    return None


def by_arguments(kind: Kind, arguments: Sequence[Range]) -> Range:
    match kind, arguments:
        case Kind.COUNT, [(_, high)]:
            return 0, inf if high == inf else max(int(high), 0).bit_length()
        case Kind.SELECT, [_, then, otherwise]:
            return hull(then, otherwise)
        case Kind.MIN, [a, b]:
            return min(a[0], b[0]), min(a[1], b[1])
        case Kind.MAX, [a, b]:
            return max(a[0], b[0]), max(a[1], b[1])
        case Kind.MUL, [a, b]:
            return _product(a, b)
        case Kind.SHL, [a, b] if b[0] >= 0:
            return _product(a, _powers(b))
        case Kind.SHR, [a, b] if b[0] >= 0:
            return _quotient(a, _powers(b))
        case Kind.DIV, [a, b] if b[0] >= 0:
            quotient = _quotient(a, (max(b[0], 1), max(b[1], 1)))
            return quotient if b[0] > 0 else hull(quotient, (0, 0))
        case Kind.MOD, [a, b] if b[0] > 0:
            return 0, min(b[1] - 1, a[1] if a[0] >= 0 else inf)
        case Kind.MOD, [a, b] if a[0] >= 0 and b[0] >= 0:
            return 0, a[1]
        case Kind.QUOT, [a, b]:
            return hull(a, (0, 0)) if b[0] >= 0 else hull(a, (-a[1], -a[0]))
        case Kind.REM, [a, b]:
            return meet(hull(a, (0, 0)), (1 - b[1], b[1] - 1) if b[0] > 0 else ANY)
        case Kind.AND, [a, b] if a[0] >= 0 or b[0] >= 0:
            return 0, min(high for low, high in arguments if low >= 0)
        case Kind.AND | Kind.OR | Kind.XOR, [a, b]:
            return _bitwise(*hull(a, b))
    return ANY


def _floor(value: float, divisor: float) -> float:
    if value in ANY:
        return value
    return (-1 if value < 0 else 0) if divisor == inf else value // divisor


def _product(a: Range, b: Range) -> Range:
    corners = [x * y if x and y else 0 for x in a for y in b]
    return limited(min(corners), max(corners))


def _quotient(a: Range, divisor: Range) -> Range:
    corners = [_floor(x, y) for x in a for y in divisor]
    return min(corners), max(corners)


def _powers(exponents: Range) -> Range:
    low, high = exponents
    return 1 << int(min(low, LONGEST_SHIFT)), 1 << int(high) if high <= LONGEST_SHIFT else inf


def _bitwise(low: float, high: float) -> Range:
    if low == -inf or high == inf:
        return (0, inf) if low >= 0 else ANY
    bits = max(int(high), ~int(low)).bit_length()
    return of_type(bits) if low >= 0 else of_type(bits + 1, signed=True)
