"""Rust's operators and casts on integers, booleans and floats."""

from dataclasses import replace

from cuq_lsp.kernel.expr import Binary, Const, Float, FloatOp, Op, Param, Special
from cuq_lsp.kernel.floats import apply_float
from cuq_lsp.kernel.program import Scalar
from cuq_lsp.kernel.stmt import Because
from cuq_lsp.kernel.walk import subexpressions
from cuq_lsp.lower.errors import Unmodelled
from cuq_lsp.lower.output.emitter import Emitter
from cuq_lsp.lower.values.arithmetic import (
    binary,
    both,
    clip,
    compare,
    either,
    marked,
    negate,
    retype,
    select,
    within,
    wrap,
)
from cuq_lsp.lower.values.model import (
    BOOL,
    INDEXED,
    SCRAMBLED,
    TAG,
    UNDERFLOWED,
    WIDE,
    ZERO,
    Int,
    Record,
    Value,
    constant,
    record,
)

EXACT = {"Add": Op.ADD, "Sub": Op.SUB, "Mul": Op.MUL}
COMPARISONS = {"Eq": Op.EQ, "Ne": Op.NE, "Lt": Op.LT, "Le": Op.LE, "Gt": Op.LT, "Ge": Op.LE}
_BITWISE = {"BitAnd": Op.AND, "BitOr": Op.OR, "BitXor": Op.XOR}
_FLOAT_ARITHMETIC = {"Add": FloatOp.ADD, "Sub": FloatOp.SUB, "Mul": FloatOp.MUL, "Div": FloatOp.DIV}
_FLOAT_COMPARISONS = {Op.EQ: FloatOp.EQ, Op.NE: FloatOp.EQ, Op.LT: FloatOp.LT, Op.LE: FloatOp.LE}
_SMALL_LAUNCH = 1024  # a product that overflows with a factor this small is meant to
_FEW_VALUES = 64


def operate(out: Emitter, name: str, left: Int, right: Int) -> Value:
    """A binary operator, by its name in MIR."""
    if name in ("Gt", "Ge"):
        left, right = right, left
    if left.kind.is_float:
        return _float_operator(out, name, left, right)
    left, right = out.point.facts.narrow(left), out.point.facts.narrow(right)
    if name in COMPARISONS:
        return compare(COMPARISONS[name], left, right)
    if name == "Cmp":
        less, equal = compare(Op.LT, left, right), compare(Op.EQ, left, right)
        return Record({TAG: select(less, constant(-1), select(equal, ZERO, constant(1)))})
    if name.endswith("WithOverflow"):
        result = exact(out, EXACT[name[:3]], left, right)
        fits = within(result, left.kind.lowest, left.kind.highest)
        return record(out.small(wrap(left.kind, result)), out.small(negate(fits)))
    return out.small(_integer_operator(out, name, left, right))


def checked(out: Emitter, op: Op, left: Int, right: Int) -> Int:
    result = _checked(out, op, left, right)
    return (
        replace(result, sides=(left, right)) if op is Op.ADD and isinstance(result.expr, Binary) else result
    )


def _checked(out: Emitter, op: Op, left: Int, right: Int) -> Int:
    """`+`, `-` or `*` as the user wrote it: assumed not to overflow, unless a small launch would."""
    left, right, kind = out.point.facts.narrow(left), out.point.facts.narrow(right), left.kind
    result = exact(out, op, left, right)
    if kind.lowest <= result.low and result.high <= kind.highest:
        return out.small(result)
    always_overflows = result.low > kind.highest or (kind.signed and result.high < kind.lowest)
    if (always_overflows and not result.marks & UNDERFLOWED) or _is_meant_to_wrap(op, left, right):
        return out.small(marked(wrap(kind, result), result.marks | SCRAMBLED))
    lowest = kind.lowest
    if not kind.signed and (result.marks & UNDERFLOWED or (op is Op.SUB and _may_dip(result))):
        # Going below 0 wraps, and so does coming back. Growing past the top is still an overflow.
        result, lowest = exact(out, op, signed_reading(left), signed_reading(right)), -kind.highest - 1
    result = out.small(result)
    out.assume(within(result, lowest, kind.highest), Because.OVERFLOW, f"`{op.value}`")
    result = clip(result, lowest, kind.highest)
    underflows = UNDERFLOWED if result.low < kind.lowest else 0
    return marked(wrap(kind, result), result.marks & ~UNDERFLOWED | underflows)


def exact(out: Emitter, op: Op, left: Int, right: Int) -> Int:
    result = binary(op, left, right)
    least = out.point.facts.least_difference(left, right) if op is Op.SUB else None
    return result if least is None else clip(result, least, result.high)


def signed_reading(value: Int) -> Int:
    """An unsigned value that may have gone below 0, as the negative number that it then stands for."""
    if not value.marks & UNDERFLOWED or value.kind.signed:
        return value
    return retype(value.unwrapped or wrap(Scalar(value.kind.bits, signed=True), value), value.kind)


def complement(value: Int) -> Int:
    if value.kind == BOOL:
        return negate(value)
    return binary(Op.SUB, constant(-1 if value.kind.signed else value.kind.highest, value.kind), value)


def minus(out: Emitter, value: Int) -> Int:
    if value.kind.is_float:
        return out.small(binary(Op.XOR, value, 1 << value.kind.bits - 1))
    return checked(out, Op.SUB, constant(0, value.kind), value)


def convert(out: Emitter, value: Int, kind: Scalar) -> Int:
    """An `as` cast between numbers."""
    value = out.point.facts.narrow(value)
    if kind.is_float:
        if value.kind == kind:
            return value
        return floating(out, FloatOp.RESIZE if value.kind.is_float else FloatOp.FROM_INT, kind, value)
    if value.kind.is_float:
        whole = floating(out, FloatOp.TO_INT, value.kind, value)
        return retype(binary(Op.MIN, binary(Op.MAX, whole, kind.lowest), kind.highest), kind)
    converted = out.small(wrap(kind, value))
    if _is_just_below_zero(value, kind):
        return marked(converted, value.marks | UNDERFLOWED)
    # A wider type holds the wrapped value with room to spare.
    return marked(converted, value.marks & ~UNDERFLOWED) if kind.bits != value.kind.bits else converted


def floating(out: Emitter, op: FloatOp, kind: Scalar, left: Int, right: Int = ZERO) -> Int:
    """An operation in the floating-point type `kind`."""
    is_test = op in (FloatOp.EQ, FloatOp.LT, FloatOp.LE)
    result = BOOL if is_test else WIDE if op is FloatOp.TO_INT else kind
    for each in (kind, left.kind):
        if each.is_float and each.bits not in (32, 64):
            return out.havoc(result, f"arithmetic on `f{each.bits}`")
    if isinstance(left.expr, Const) and isinstance(right.expr, Const):
        return constant(apply_float(op, kind.bits, left.low, right.low), result)
    return out.computed(
        Float(op, kind.bits, left.expr, right.expr), result, (left.marks | right.marks) & INDEXED
    )


def _float_operator(out: Emitter, name: str, left: Int, right: Int) -> Int:
    if name in COMPARISONS:
        holds = floating(out, _FLOAT_COMPARISONS[COMPARISONS[name]], left.kind, left, right)
        return negate(holds) if name == "Ne" else holds
    if name in _FLOAT_ARITHMETIC:
        return floating(out, _FLOAT_ARITHMETIC[name], left.kind, left, right)
    return out.havoc(left.kind, "`%` on floats")


def _integer_operator(out: Emitter, name: str, left: Int, right: Int) -> Int:
    kind = left.kind
    if name in _BITWISE:
        if kind == BOOL:
            return {"BitAnd": both, "BitOr": either}.get(name, _differ)(left, right)
        return clip(binary(_BITWISE[name], left, right), kind.lowest, kind.highest)
    if name[:3] in EXACT:
        result = exact(out, EXACT[name[:3]], left, right)
        if name.endswith("Unchecked"):  # overflow would be undefined behaviour
            return clip(result, kind.lowest, kind.highest)
        result = wrap(kind, marked(result, result.marks | UNDERFLOWED * _is_just_below_zero(result, kind)))
        return marked(result, result.marks | SCRAMBLED) if _is_huge(EXACT[name], left, right) else result
    if name in ("Div", "Rem"):
        return clip(binary(Op.QUOT if name == "Div" else Op.REM, left, right), kind.lowest, kind.highest)
    if name[:3] in ("Shl", "Shr"):
        distance = binary(Op.MOD, right, kind.bits)
        return wrap(kind, binary(Op.SHL if name[:3] == "Shl" else Op.SHR, left, distance))
    raise Unmodelled(f"the operator `{name}`")


def _differ(left: Int, right: Int) -> Int:
    return compare(Op.NE, left, right)


def _may_dip(difference: Int) -> bool:
    """Whether it goes below 0 in a natural launch: by the thread, or by a choice among a few constants."""
    is_stated = any(isinstance(part, Param | Special) for part in subexpressions(difference.expr))
    is_small = difference.high - difference.low < _FEW_VALUES
    return bool(difference.marks & INDEXED) or difference.high < 0 or (is_small and not is_stated)


def _is_just_below_zero(value: Int, kind: Scalar) -> bool:
    """Whether wrapping to this type disguises a small negative number."""
    return not kind.signed and kind.bits >= 32 and -_SMALL_LAUNCH <= value.low < 0


def _is_meant_to_wrap(op: Op, left: Int, right: Int) -> bool:
    kind = left.kind
    scrambled = any(side.marks & SCRAMBLED and side.high > kind.highest >> 2 for side in (left, right))
    narrow = kind.bits < 32 and bool((left.marks | right.marks) & INDEXED)
    return scrambled or narrow or _is_huge(op, left, right)


def _is_huge(op: Op, left: Int, right: Int) -> bool:
    """Whether one operand is a constant such as hashes use."""
    known = next((abs(side.known) for side in (right, left) if side.known is not None), 0)
    highest = left.kind.highest
    if left.kind.bits < 32:
        return False
    if op is Op.MUL:
        return known * _SMALL_LAUNCH > highest and known.bit_count() > 1
    return op is Op.ADD and known > highest >> 2
