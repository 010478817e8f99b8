"""The intrinsics of `core` on integers and floats."""

from cuq_lsp.kernel.expr import BitCount, FloatOp, Op
from cuq_lsp.kernel.floats import to_bits
from cuq_lsp.kernel.program import Scalar
from cuq_lsp.lower.interpreter import operators
from cuq_lsp.lower.interpreter.primitive import Call, Handler, Table, pure
from cuq_lsp.lower.values.arithmetic import binary, clip, compare, count, retype, select, wrap
from cuq_lsp.lower.values.model import U32, WIDE, ZERO, Int, Value, constant, record


def _unsigned(call: Call, index: int = 0) -> Int:
    number = call.number(index)
    return wrap(Scalar(number.kind.bits), number)


def _count_ones(call: Call) -> Value:
    return retype(count(BitCount.ONES, _unsigned(call)), U32)


def _leading_zeros(call: Call) -> Value:
    value = _unsigned(call)
    return binary(Op.SUB, constant(value.kind.bits, U32), count(BitCount.LENGTH, value))


def _trailing_zeros(call: Call) -> Value:
    value = _unsigned(call)
    below = binary(Op.SUB, count(BitCount.LENGTH, binary(Op.XOR, value, binary(Op.SUB, value, 1))), 1)
    zeros = select(compare(Op.EQ, value, 0), constant(value.kind.bits, U32), below)
    return call.out.small(clip(zeros, 0, value.kind.bits))


def _reverse(piece: int) -> Handler:
    def handler(call: Call) -> Value:
        value, total = retype(_unsigned(call), WIDE), ZERO
        bits = call.result_kind.bits
        for at in range(0, bits, piece):
            digit = binary(Op.MOD, binary(Op.SHR, value, at), 1 << piece)
            total = call.out.small(binary(Op.ADD, total, binary(Op.SHL, digit, bits - piece - at)))
        return wrap(call.result_kind, total)

    return handler


def _funnel(call: Call, high: Int, low: Int, distance: Int, leftwards: bool) -> Value:
    bits = high.kind.bits
    joined = binary(Op.ADD, binary(Op.SHL, retype(high, WIDE), bits), low)
    distance = binary(Op.MOD, distance, bits)
    shift = binary(Op.SUB, constant(bits), distance) if leftwards else distance
    return call.out.small(wrap(call.result_kind, binary(Op.SHR, joined, shift)))


def _rotate(call: Call) -> Value:
    return _funnel(call, _unsigned(call), _unsigned(call), call.number(1), call.name.endswith("left"))


def _funnel_shift(call: Call) -> Value:
    return _funnel(call, _unsigned(call), _unsigned(call, 1), call.number(2), call.name.endswith("shl"))


def _saturating(op: Op) -> Handler:
    def handler(call: Call) -> Value:
        kind, result = call.result_kind, operators.exact(call.out, op, call.number(0), call.number(1))
        return call.out.small(binary(Op.MIN, binary(Op.MAX, result, kind.lowest), kind.highest))

    return handler


def _operator(name: str) -> Handler:
    return lambda call: operators.operate(call.out, name, call.number(0), call.number(1))


def _carrying_multiply(call: Call) -> Value:
    first, *others = (call.number(index) for index in range(4))
    total = binary(Op.MUL, retype(first, WIDE), others[0])
    total = call.out.small(binary(Op.ADD, binary(Op.ADD, total, others[1]), others[2]))
    return record(
        wrap(Scalar(first.kind.bits), total), wrap(first.kind, binary(Op.SHR, total, first.kind.bits))
    )


def _float(op: FloatOp) -> Handler:
    return lambda call: operators.floating(
        call.out, op, call.result_kind, *map(call.number, range(len(call.args)))
    )


def _magnitude(call: Call) -> Int:
    value = call.number(0)
    return binary(Op.MOD, value, 1 << value.kind.bits - 1)


def _copy_sign(call: Call) -> Value:
    sign = binary(Op.AND, call.number(1), 1 << call.result_kind.bits - 1)
    return call.out.small(binary(Op.ADD, _magnitude(call), sign))


def _round(direction: int) -> Handler:
    """Towards zero, down or up. A float too large to have a fraction is its own result."""

    def handler(call: Call) -> Value:
        out, value, kind = call.out, call.number(0), call.result_kind
        if kind.bits not in (32, 64):
            return call.havoc()
        whole = operators.floating(out, FloatOp.TO_INT, kind, value)
        if direction:
            truncated = operators.floating(out, FloatOp.FROM_INT, kind, whole)
            passed = operators.floating(out, FloatOp.LT, kind, *(truncated, value)[::direction])
            whole = binary(Op.ADD, whole, binary(Op.MUL, retype(passed, WIDE), direction))
        sign = 1 << kind.bits - 1
        rounded = binary(Op.MOD, operators.floating(out, FloatOp.FROM_INT, kind, whole), sign)
        has_fraction = compare(Op.LT, _magnitude(call), to_bits(2.0**60, kind.bits))
        return out.small(select(has_fraction, binary(Op.ADD, rounded, binary(Op.AND, value, sign)), value))

    return handler


INTRINSICS: Table = {
    "ctpop": _count_ones,
    "ctlz*": _leading_zeros,
    "cttz*": _trailing_zeros,
    "bswap": _reverse(8),
    "bitreverse": _reverse(1),
    "rotate_*": _rotate,
    "unchecked_funnel_sh?": _funnel_shift,
    "saturating_add": _saturating(Op.ADD),
    "saturating_sub": _saturating(Op.SUB),
    "exact_div": _operator("Div"),
    "disjoint_bitor": _operator("BitOr"),
    "three_way_compare": _operator("Cmp"),
    "carrying_mul_add": _carrying_multiply,
    "float_to_int_unchecked": lambda call: operators.convert(call.out, call.number(0), call.result_kind),
    **dict.fromkeys(("minnumf*", "minimum_number_nsz*"), _float(FloatOp.MIN)),
    **dict.fromkeys(("maxnumf*", "maximum_number_nsz*"), _float(FloatOp.MAX)),
    "sqrtf*": _float(FloatOp.SQRT),
    "fabs*": _magnitude,
    "copysign*": _copy_sign,
    "truncf*": _round(0),
    "floorf*": _round(-1),
    "ceilf*": _round(1),
    **dict.fromkeys(("*f16", "*f32", "*f64", "*f128", "f*_fast", "f*_algebraic"), pure),
}
