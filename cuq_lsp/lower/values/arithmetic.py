"""Builds exact integer expressions, folding what the operands' ranges decide."""

from cuq_lsp.kernel import evaluate, intervals
from cuq_lsp.kernel.expr import Binary, BitCount, Const, Count, Expr, Op, Select, Wrap
from cuq_lsp.kernel.program import Scalar
from cuq_lsp.lower.values.model import BOOL, FALSE, TRUE, Int, constant

_OPPOSITE = {Op.EQ: Op.NE, Op.NE: Op.EQ, Op.LT: Op.LE, Op.LE: Op.LT}
_NEUTRAL_RIGHT = {Op.ADD: 0, Op.SUB: 0, Op.MUL: 1, Op.DIV: 1, Op.OR: 0, Op.XOR: 0}
_NEUTRAL_LEFT = {Op.ADD: 0, Op.MUL: 1, Op.OR: 0, Op.XOR: 0}


def binary(op: Op, left: Int, right: Int | int) -> Int:
    """The mathematical result, which may not fit the left operand's type. Shifts go one way only."""
    if isinstance(right, int):
        right = constant(right)
    if left.known is not None and right.known is not None:
        return constant(evaluate.OPERATORS[op](left.low, right.low), left.kind)
    if (simpler := _simpler(op, left, right)) is not None:
        return simpler if simpler.kind == left.kind else retype(simpler, left.kind)
    low, high = map(int, intervals.of_operation(op, (left.low, left.high), (right.low, right.high)))
    expr = Binary(op, left.expr, right.expr)
    return _made(expr, left.kind, low, high, left.size + right.size + 1)


def compare(op: Op, left: Int, right: Int | int) -> Int:
    """`op` is one of EQ, NE, LT and LE."""
    if isinstance(right, int):
        right = constant(right)
    if (decided := _decide(op, left, right)) is not None:
        return TRUE if decided else FALSE
    if op in (Op.EQ, Op.NE) and right.known is not None and (left.low, left.high) == (0, 1):
        truth = retype(left, BOOL)
        return truth if (op is Op.EQ) == (right.known == 1) else negate(truth)
    return _condition(op, left, right)


def negate(condition: Int) -> Int:
    if condition.known is not None:
        return FALSE if condition.known else TRUE
    if condition.sides and isinstance(condition.expr, Binary) and condition.expr.op in _OPPOSITE:
        op = condition.expr.op
        left, right = condition.sides if op in (Op.EQ, Op.NE) else condition.sides[::-1]
        return compare(_OPPOSITE[op], left, right)
    return _condition(Op.EQ, condition, FALSE)


def both(left: Int, right: Int) -> Int:
    if left.known is not None or right.known is not None:
        return right if left.known == 1 or right.known == 0 else left
    return _condition(Op.BOTH, left, right)


def either(left: Int, right: Int) -> Int:
    if left.known is not None or right.known is not None:
        return right if left.known == 0 or right.known == 1 else left
    return _condition(Op.EITHER, left, right)


def within(value: Int, low: int, high: int) -> Int:
    return both(compare(Op.LE, constant(low), value), compare(Op.LE, value, high))


def select(condition: Int, then: Int, otherwise: Int) -> Int:
    if condition.known is not None:
        return then if condition.known else otherwise
    if then.kind == BOOL and {then.known, otherwise.known} == {0, 1}:
        return condition if then.known else negate(condition)
    expr = then.expr if then.expr == otherwise.expr else Select(condition.expr, then.expr, otherwise.expr)
    low, high = min(then.low, otherwise.low), max(then.high, otherwise.high)
    return _made(expr, then.kind, low, high, condition.size + then.size + otherwise.size + 1)


def wrap(kind: Scalar, value: Int) -> Int:
    """What a machine integer of this type holds for the value."""
    if kind.lowest <= value.low and value.high <= kind.highest:
        return retype(value, kind)
    if value.known is not None:
        return constant(evaluate.wrap(kind.bits, kind.signed, value.known), kind)
    if value.unwrapped and value.kind.bits >= kind.bits:
        return wrap(kind, value.unwrapped)
    inner = (
        value.expr.operand if isinstance(value.expr, Wrap) and value.expr.bits >= kind.bits else value.expr
    )
    underflows = not kind.signed and -kind.highest - 1 <= value.low and value.high <= kind.highest
    expr = Wrap(kind.bits, kind.signed, inner)
    return Int(expr, kind, kind.lowest, kind.highest, value.size + 1, value if underflows else None)


def count(what: BitCount, value: Int) -> Int:
    if value.known is not None:
        return constant(evaluate.count(what, value.known), value.kind)
    least = max(value.low, 0).bit_length() if what is BitCount.LENGTH else int(value.low > 0)
    return _made(Count(what, value.expr), value.kind, least, value.high.bit_length(), value.size + 1)


def retype(value: Int, kind: Scalar) -> Int:
    """The same number under another type."""
    unwrapped = value.unwrapped if kind.bits == value.kind.bits else None
    return Int(value.expr, kind, value.low, value.high, value.size, unwrapped, value.sides)


def clip(value: Int, low: int, high: int) -> Int:
    """The same expression, on a path where it is known to lie in this range."""
    low, high = max(low, value.low), min(high, value.high)
    if low > high or (low, high) == (value.low, value.high):
        return value
    return Int(value.expr, value.kind, low, high, value.size, value.unwrapped, value.sides)


def _made(expr: Expr, kind: Scalar, low: int, high: int, size: int) -> Int:
    return Int(Const(low), kind, low, high) if low == high else Int(expr, kind, low, high, size)


def _condition(op: Op, left: Int, right: Int) -> Int:
    expr = Binary(op, left.expr, right.expr)
    return Int(expr, BOOL, 0, 1, left.size + right.size + 1, None, (left, right))


def _decide(op: Op, left: Int, right: Int) -> bool | None:
    if left.expr == right.expr or (left.known is not None and left.known == right.known):
        return op in (Op.EQ, Op.LE)
    if left.high < right.low:
        return op is not Op.EQ
    if left.low > right.high:
        return op is Op.NE
    if op is Op.LE and left.high == right.low:
        return True
    return False if op is Op.LT and left.low == right.high else None


def _simpler(op: Op, left: Int, right: Int) -> Int | None:
    by = right.known
    if by is not None and _NEUTRAL_RIGHT.get(op) == by:
        return left
    if left.known is not None and _NEUTRAL_LEFT.get(op) == left.known:
        return right
    if op in (Op.SHL, Op.SHR) and by is not None:
        return binary(Op.MUL if op is Op.SHL else Op.DIV, left, 1 << by)
    if op is Op.AND and by is not None and by >= 0 and by & (by + 1) == 0:
        return binary(Op.MOD, left, by + 1)
    if op in (Op.QUOT, Op.REM) and left.low >= 0 and right.low >= 0:
        return binary(Op.DIV if op is Op.QUOT else Op.MOD, left, right)
    if op is Op.MOD and left.low >= 0 and left.high < right.low:
        return left
    if op in (Op.MIN, Op.MAX) and (left.high <= right.low or right.high <= left.low):
        return left if (left.high <= right.low) == (op is Op.MIN) else right
    return constant(0) if op is Op.SUB and left.expr == right.expr else None
