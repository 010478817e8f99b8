"""IEEE 754 arithmetic on bit patterns."""

import math
import struct
from collections.abc import Callable

from cuq_lsp.kernel.expr import FloatOp

_FORMATS = {32: struct.Struct("<f"), 64: struct.Struct("<d")}
_PRECISION = {32: 24, 64: 53}
_INFINITE_INTEGER = 2**128


def apply_float(op: FloatOp, bits: int, left: int, right: int = 0) -> int:
    """Computes in double precision: for these operations, rounding again to single is still exact."""
    if op is FloatOp.FROM_INT:
        return to_bits(_round_integer(left, _PRECISION[bits]), bits)
    if op is FloatOp.RESIZE:
        return to_bits(from_bits(left, 96 - bits), bits)
    x, y = from_bits(left, bits), from_bits(right, bits)
    if op is FloatOp.TO_INT:
        return _truncate(x)
    if op in _COMPARISONS:
        return int(_COMPARISONS[op](x, y))
    return to_bits(_ARITHMETIC[op](x, y), bits)


def from_bits(pattern: int, bits: int) -> float:
    """Ignores any bits above the width."""
    value: float = _FORMATS[bits].unpack((pattern % (1 << bits)).to_bytes(bits // 8, "little"))[0]
    return value


def to_bits(value: float, bits: int) -> int:
    if math.isnan(value):
        return (1 << bits - 1) - 1
    try:
        packed = _FORMATS[bits].pack(value)
    except OverflowError:
        packed = _FORMATS[bits].pack(math.copysign(math.inf, value))
    return int.from_bytes(packed, "little")


def _round_integer(value: int, precision: int) -> float:
    """Rounds once, to nearest even: going through a double would round a 64-bit integer twice."""
    excess = max(abs(value).bit_length() - precision, 0)
    kept, dropped = divmod(value, 1 << excess)
    if 2 * dropped + kept % 2 > 1 << excess:
        kept += 1
    try:
        return math.ldexp(kept, excess)
    except OverflowError:
        return math.inf if value > 0 else -math.inf


def _truncate(x: float) -> int:
    if math.isinf(x):
        return _INFINITE_INTEGER if x > 0 else -_INFINITE_INTEGER
    return 0 if math.isnan(x) else int(x)


def _divide(x: float, y: float) -> float:
    return x / y if y != 0 else x * math.copysign(math.inf, y)


def _numbers(x: float, y: float) -> list[float]:
    """Those that are not NaN, in rising order; a NaN if there is none."""
    numbers = [value for value in (x, y) if not math.isnan(value)]
    return sorted(numbers, key=lambda value: (value, math.copysign(1, value))) or [math.nan]


_COMPARISONS: dict[FloatOp, Callable[[float, float], bool]] = {
    FloatOp.EQ: lambda x, y: x == y,
    FloatOp.LT: lambda x, y: x < y,
    FloatOp.LE: lambda x, y: x <= y,
}
_ARITHMETIC: dict[FloatOp, Callable[[float, float], float]] = {
    FloatOp.ADD: lambda x, y: x + y,
    FloatOp.SUB: lambda x, y: x - y,
    FloatOp.MUL: lambda x, y: x * y,
    FloatOp.DIV: _divide,
    FloatOp.MIN: lambda x, y: _numbers(x, y)[0],
    FloatOp.MAX: lambda x, y: _numbers(x, y)[-1],
    FloatOp.SQRT: lambda x, _: math.sqrt(x) if x >= 0 else math.nan,
}
