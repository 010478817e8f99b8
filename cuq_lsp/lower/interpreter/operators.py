"""Rust's operators and casts on integers, booleans and floats."""

from dataclasses import replace

from cuq_lsp.kernel.expr import Const, Float, FloatOp, Op
from cuq_lsp.kernel.floats import apply_float
from cuq_lsp.kernel.origin import CAST, NARROW, SHIFT
from cuq_lsp.kernel.program import Scalar
from cuq_lsp.kernel.stmt import Assume, Because
from cuq_lsp.lower.errors import Unmodelled
from cuq_lsp.lower.output.emitter import Emitter
from cuq_lsp.lower.values.arithmetic import (
    binary,
    both,
    clip,
    compare,
    either,
    negate,
    retype,
    select,
    within,
    wrap,
)
from cuq_lsp.lower.values.model import (
    BOOL,
    TAG,
    TRUE,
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


def operate(out: Emitter, name: str, left: Int, right: Int) -> Value:
    """A binary operator, by its name in MIR."""
    out.mark_read(left, right)
    if name in ("Gt", "Ge"):
        left, right = right, left
    if left.kind.is_float:
        return _float_operator(out, name, left, right)
    left, right = out.point.ranges.narrow(left), out.point.ranges.narrow(right)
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
    """`+`, `-` or `*` as the user wrote it, which wraps.

    An `Assume` about the register with the mathematical result offers that it does not. Nothing is
    learnt from the offer here, so `assume/overflow.py` is free to delete it.
    """
    out.mark_read(left, right)
    left, right, kind = out.point.ranges.narrow(left), out.point.ranges.narrow(right), left.kind
    result, differences = exact(out, op, left, right), (_difference(left), _difference(right))
    if (
        kind.bits < 32
        and within(result, kind.lowest if kind.signed else result.low, kind.highest).known is None
    ):
        result = _in_register(out, result)
        fits = within(result, kind.lowest if kind.signed else result.low, kind.highest)
        out.emit(Assume(out.site(NARROW), fits.expr, Because.OVERFLOW))
    if _fits(result, kind).known is None:
        result = _in_register(out, result)
        fits = _fits(result, kind)
        for difference in filter(None, differences):
            fits = either(compare(Op.LT, difference, 0), fits)
        if fits.known is None:
            out.emit(Assume(out.site(f"`{op.value}`"), fits.expr, Because.OVERFLOW))
        value = _in_register(out, wrap(kind, result))
    else:
        value = out.small(wrap(kind, result))
    if any(differences) and not kind.signed:
        congruent = out.small(binary(op, differences[0] or left, differences[1] or right))
        value = replace(value, unwrapped=wrap(kind, congruent).unwrapped or value.unwrapped)
    return replace(value, sides=(left, right)) if op is Op.ADD else value


def _fits(result: Int, kind: Scalar) -> Int:
    """Small launches outgrow 8 and 16 bits, so of those it only says that they do not go below 0."""
    if kind.bits >= 32:
        return within(result, kind.lowest, kind.highest)
    return TRUE if kind.signed else compare(Op.LE, ZERO, result)


def _difference(value: Int) -> Int | None:
    """What an unsigned subtraction gave before it wrapped, such as -1 for `t - 1` in thread 0."""
    return value.unwrapped if value.unwrapped and not value.unwrapped.kind.signed else None


def _in_register(out: Emitter, value: Int) -> Int:
    return replace(value, expr=out.computed(value.expr, value.kind).expr, size=1, sides=None)


def exact(out: Emitter, op: Op, left: Int, right: Int) -> Int:
    result = binary(op, left, right)
    least = out.point.ranges.least_difference(left, right) if op is Op.SUB else None
    return result if least is None else clip(result, least, result.high)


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
    if kind.bits != value.kind.bits:
        out.mark_read(value)
    value = out.point.ranges.narrow(value)
    if kind.is_float:
        if value.kind == kind:
            return value
        return floating(out, FloatOp.RESIZE if value.kind.is_float else FloatOp.FROM_INT, kind, value)
    if value.kind.is_float:
        whole = floating(out, FloatOp.TO_INT, value.kind, value)
        return retype(binary(Op.MIN, binary(Op.MAX, whole, kind.lowest), kind.highest), kind)
    is_narrowed = kind.bits < value.kind.bits or kind == Scalar(32, signed=True)
    return out.small(wrap(kind, _offered(out, value, kind, CAST) if is_narrowed else value))


def _offered(out: Emitter, result: Int, kind: Scalar, operation: str) -> Int:
    """Offers that a cast or shift cuts off no bits, as `checked` does. To fewer than 32 bits it is a mask."""
    if kind.bits < 32 or result.unwrapped or _fits(result, kind).known is not None:
        return result
    result = _in_register(out, result)
    out.emit(Assume(out.site(operation), _fits(result, kind).expr, Because.OVERFLOW))
    return result


def floating(out: Emitter, op: FloatOp, kind: Scalar, left: Int, right: Int = ZERO) -> Int:
    """An operation in the floating-point type `kind`."""
    is_test = op in (FloatOp.EQ, FloatOp.LT, FloatOp.LE)
    result = BOOL if is_test else WIDE if op is FloatOp.TO_INT else kind
    for each in (kind, left.kind):
        if each.is_float and each.bits not in (32, 64):
            return out.havoc(result, f"arithmetic on `f{each.bits}`", left, right)
    if isinstance(left.expr, Const) and isinstance(right.expr, Const):
        return constant(apply_float(op, kind.bits, left.low, right.low), result)
    return out.computed(Float(op, kind.bits, left.expr, right.expr), result)


def _float_operator(out: Emitter, name: str, left: Int, right: Int) -> Int:
    if name in COMPARISONS:
        holds = floating(out, _FLOAT_COMPARISONS[COMPARISONS[name]], left.kind, left, right)
        return negate(holds) if name == "Ne" else holds
    if name in _FLOAT_ARITHMETIC:
        return floating(out, _FLOAT_ARITHMETIC[name], left.kind, left, right)
    return out.havoc(left.kind, "`%` on floats", left, right)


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
        return wrap(kind, result)
    if name in ("Div", "Rem"):
        return clip(binary(Op.QUOT if name == "Div" else Op.REM, left, right), kind.lowest, kind.highest)
    if name[:3] in ("Shl", "Shr"):
        distance = binary(Op.MOD, right, kind.bits)
        shifted = binary(Op.SHL if name[:3] == "Shl" else Op.SHR, left, distance)
        return wrap(kind, _offered(out, shifted, kind, SHIFT) if name == "Shl" else shifted)
    raise Unmodelled(f"the operator `{name}`")


def _differ(left: Int, right: Int) -> Int:
    return compare(Op.NE, left, right)
