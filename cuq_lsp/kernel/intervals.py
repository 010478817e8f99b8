"""Interval arithmetic on the operators of the kernel language."""

from math import inf
from typing import assert_never

from cuq_lsp.kernel.expr import Op

# The lowest and highest value. A finite end is an int.
Range = tuple[float, float]

ANY: Range = (-inf, inf)
BOOLEAN: Range = (0, 1)
LONGEST_SHIFT = 256

_ZERO: Range = (0, 0)
_HUGE = 2**LONGEST_SHIFT  # ends stay below this, so that they can be added to an infinity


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


def of_operation(op: Op, a: Range, b: Range) -> Range:
    """Finite if `a` and `b` are, unless a shift may be negative or longer than `LONGEST_SHIFT`."""
    match op:
        case Op.ADD:
            return a[0] + b[0], a[1] + b[1]
        case Op.SUB:
            return a[0] - b[1], a[1] - b[0]
        case Op.MIN:
            return min(a[0], b[0]), min(a[1], b[1])
        case Op.MAX:
            return max(a[0], b[0]), max(a[1], b[1])
        case Op.MUL:
            return _product(a, b)
        case Op.SHL | Op.SHR:
            return ANY if b[0] < 0 else (_product if op is Op.SHL else _quotient)(a, _powers(b))
        case Op.DIV | Op.QUOT:
            if b[0] < 0:
                return hull(a, (-a[1], -a[0]))
            quotient = _quotient(a, (max(b[0], 1), max(b[1], 1)))
            return quotient if op is Op.DIV and b[0] > 0 else hull(quotient, _ZERO)
        case Op.MOD:
            if b[0] > 0:
                return 0, min(b[1] - 1, a[1] if a[0] >= 0 else inf)
            return (0, a[1]) if a[0] >= 0 and b[0] == 0 else hull(hull(a, b), _ZERO)
        case Op.REM:
            return meet(hull(a, _ZERO), (1 - b[1], b[1] - 1) if b[0] > 0 else ANY)
        case Op.AND if a[0] >= 0 or b[0] >= 0:
            return 0, min(high for low, high in (a, b) if low >= 0)
        case Op.AND | Op.OR | Op.XOR:
            return _bitwise(*hull(a, b))
        case Op.EQ | Op.NE | Op.LT | Op.LE | Op.BOTH | Op.EITHER:
            return BOOLEAN
        case _:
            assert_never(op)


def _floor(value: float, divisor: float) -> float:
    if value in ANY:
        return value
    return (-1 if value < 0 else 0) if divisor == inf else value // divisor


def _product(a: Range, b: Range) -> Range:
    corners = [x * y if x and y else 0 for x in a for y in b]
    return min(corners), max(corners)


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
