"""The PTX instructions that compute one value from registers."""

import functools
import math
import operator
import re

from cuq_lsp.kernel.evaluate import wrap
from cuq_lsp.kernel.expr import FloatOp
from cuq_lsp.kernel.floats import apply_float, from_bits, to_bits
from tests.validation.ptx.actions import NotModelled

_COMPARISONS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
_COMPARISONS |= {"lo": operator.lt, "ls": operator.le, "hi": operator.gt, "hs": operator.ge}
_PLAIN = {
    "mov": lambda x: x,
    "cvta": lambda x: x,
    "add": operator.add,
    "sub": operator.sub,
    "neg": operator.neg,
    "abs": abs,
    "min": min,
    "max": max,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "not": operator.invert,
    "popc": int.bit_count,
    "div": lambda x, y: _quotient(x, y),
    "rem": lambda x, y: x - y * _quotient(x, y),
}
_EXACT_FLOATS = {op.name.lower(): op for op in (FloatOp.ADD, FloatOp.SUB, FloatOp.MUL, FloatOp.DIV)}
_EXACT_FLOATS |= {"min": FloatOp.MIN, "max": FloatOp.MAX, "sqrt": FloatOp.SQRT}
# The lowering calls these results arbitrary, so they need only be plausible.
_ROUGH_FLOATS = {
    "fma": lambda x, y, z: x * y + z,
    "ex2": lambda x: 2 ** min(x, 999),
    "lg2": lambda x: math.log2(x) if x > 0 else math.nan,
    "rsqrt": lambda x: x**-0.5 if x > 0 else math.nan,
}
_ROUNDINGS = {"rzi": math.trunc, "rmi": math.floor, "rpi": math.ceil, "rni": round}


def types_of(qualifiers):
    """Each as its letter and its bits."""
    found = (re.fullmatch(r"([busf])(\d+)|pred", each) for each in qualifiers)
    return [(match[1] or "b", int(match[2] or 1)) for match in found if match]


@functools.cache
def operation(opcode, qualifiers):
    """A function of the operands. A register may hold more bits than its type has; they mean nothing."""
    types = types_of(qualifiers)
    if not types:
        raise NotModelled(f"`{opcode}`")
    letter, bits = types[-1]
    if opcode == "cvt":
        return _conversion(qualifiers, *types)
    if opcode == "selp":
        return lambda x, y, condition: x if condition & 1 else y
    if letter == "f" and opcode != "mov":
        return _float_operation(opcode, qualifiers, bits)
    typed = functools.partial(wrap, bits, letter == "s")
    if opcode == "mad":
        multiply = operation("mul", qualifiers)
        return lambda x, y, z: multiply(x, y) + z
    if opcode in ("shl", "shr"):
        shift = operator.lshift if opcode == "shl" else operator.rshift
        return lambda x, distance: shift(typed(x), min(distance % 2**32, bits))
    compute = _integer_operation(opcode, qualifiers, letter, bits)
    return lambda *operands: int(compute(*map(typed, operands)))


def _quotient(x, y):
    return abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1) if y else -1


def _integer_operation(opcode, qualifiers, letter, bits):
    match opcode:
        case "setp" if len(qualifiers) == 2:
            return _COMPARISONS[qualifiers[0]]
        case "mul":
            return (lambda x, y: x * y >> bits) if "hi" in qualifiers else operator.mul
        case "clz":
            return lambda x: bits - x.bit_length()
        case "brev":
            return lambda x: int(f"{x:0{bits}b}"[::-1], 2)
        case "bfe":
            return lambda x, at, length: wrap(length & 255, letter == "s", x >> (at & 255)) if length else 0
        case "bfi":
            return lambda x, into, at, length: into ^ (into ^ x << at) & ((1 << length) - 1 << at)
        case "shf":
            return functools.partial(_funnel_shift, qualifiers)
        case "prmt" if len(qualifiers) == 1:
            return _permute
    if opcode not in _PLAIN or "sat" in qualifiers:
        raise NotModelled(f"`{opcode}.{'.'.join(qualifiers)}`")
    return _PLAIN[opcode]


def _funnel_shift(qualifiers, low, high, distance):
    distance = distance % 32 if "wrap" in qualifiers else min(distance, 32)
    return (high << 32 | low) >> (32 - distance if "l" in qualifiers else distance)


def _permute(low, high, selector):
    def chosen(nibble):
        byte = (high << 32 | low) >> 8 * (nibble & 7) & 255
        return 255 * (byte >> 7) if nibble & 8 else byte

    return sum(chosen(selector >> 4 * at) << 8 * at for at in range(4))


def _float_operation(opcode, qualifiers, bits):
    if bits not in (32, 64):
        raise NotModelled(f"`{opcode}.f{bits}`")
    sign = 1 << bits - 1
    match opcode:
        case "setp" if len(qualifiers) == 2:
            return lambda x, y: _compare_floats(qualifiers[0], from_bits(x, bits), from_bits(y, bits))
        case "neg":
            return lambda x: x ^ sign
        case "abs":
            return lambda x: x & ~sign
        case "copysign":
            return lambda signed, x: x & ~sign | signed & sign
        case "rcp":
            return functools.partial(apply_float, FloatOp.DIV, bits, to_bits(1.0, bits))
    if opcode in _EXACT_FLOATS:
        return functools.partial(apply_float, _EXACT_FLOATS[opcode], bits)
    if opcode in _ROUGH_FLOATS:
        return lambda *operands: to_bits(_ROUGH_FLOATS[opcode](*(from_bits(x, bits) for x in operands)), bits)
    raise NotModelled(f"`{opcode}.f{bits}`")


def _compare_floats(test, x, y):
    if math.isnan(x) or math.isnan(y):
        return int(test == "nan" or test.endswith("u"))
    return int(test == "num" if test in ("nan", "num") else _COMPARISONS[test[:2]](x, y))


def _conversion(qualifiers, target, source):
    (to_letter, to_width), (letter, bits) = target, source
    if ("f", 16) in (target, source) or "sat" in qualifiers:
        raise NotModelled(f"`cvt.{'.'.join(qualifiers)}`")
    if letter != "f":
        if to_letter == "f":
            return lambda x: apply_float(FloatOp.FROM_INT, to_width, wrap(bits, letter == "s", x))
        return lambda x: wrap(to_width, to_letter == "s", wrap(bits, letter == "s", x))
    rounding = _ROUNDINGS.get(qualifiers[0])
    lowest = -(1 << to_width - 1) if to_letter == "s" else 0

    def convert(pattern):
        x = from_bits(pattern, bits)
        rounded = rounding(x) if rounding and math.isfinite(x) else x
        if to_letter == "f":
            return to_bits(math.copysign(rounded, x), to_width)
        return 0 if math.isnan(x) else max(lowest, min(rounded, lowest + (1 << to_width) - 1))

    return convert
