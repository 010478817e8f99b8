"""Converts an expression to its linear normal form, folding what the known bounds decide."""

from collections.abc import Mapping
from typing import assert_never

from cuq_lsp.kernel.evaluate import OPERATORS, count
from cuq_lsp.kernel.expr import (
    RANK,
    Binary,
    Const,
    Count,
    Expr,
    Float,
    Geometry,
    Op,
    Param,
    Select,
    Special,
    Var,
    Wrap,
)
from cuq_lsp.kernel.floats import apply_float
from cuq_lsp.kernel.intervals import LONGEST_SHIFT
from cuq_lsp.kernel.simplify import arithmetic
from cuq_lsp.kernel.simplify.bounds import KnownBounds
from cuq_lsp.kernel.simplify.conditions import compare, connect, select, settled, truth
from cuq_lsp.kernel.simplify.spelling import spell
from cuq_lsp.kernel.simplify.terms import (
    FALSE,
    Atom,
    Kind,
    Term,
    add,
    constant,
    leaf,
    plus,
    registers,
    single,
    subtract,
)

_HEIGHT, _DEPTH = (leaf(Special(Geometry.BLOCK_DIM, axis)) for axis in (1, 2))
_OPERATIONS = {
    **dict.fromkeys((Op.DIV, Op.MOD, Op.QUOT, Op.REM), arithmetic.divide),
    **dict.fromkeys((Op.SHL, Op.SHR), arithmetic.shift),
    **dict.fromkeys((Op.MIN, Op.MAX), arithmetic.extreme),
    **dict.fromkeys((Op.AND, Op.OR, Op.XOR), arithmetic.bitwise),
    **dict.fromkeys((Op.BOTH, Op.EITHER), connect),
}


def normalise(expr: Expr, values: Mapping[int, Term], bounds: KnownBounds) -> Term:
    """Equal to the expression wherever the bounds hold and the registers have these values."""
    if isinstance(expr, Const):
        return constant(expr.value)
    if isinstance(expr, Var):
        return values.get(expr.index, FALSE)
    if isinstance(expr, Binary):
        if expr.op is Op.ADD and expr == RANK and not _shape_is_known(bounds):
            return single(Atom(Kind.RANK))
        left = normalise(expr.left, values, bounds)
        given = bounds.given(truth(left, bounds)) if expr.op is Op.BOTH else bounds
        return _binary(expr.op, left, normalise(expr.right, values, given), bounds)
    if isinstance(expr, Wrap):
        return arithmetic.wrap(expr.bits, expr.signed, normalise(expr.operand, values, bounds), bounds)
    if isinstance(expr, Select):
        return _select(expr, values, bounds)
    if isinstance(expr, Float):
        left, right = normalise(expr.left, values, bounds), normalise(expr.right, values, bounds)
        if left.parts or right.parts:
            return settled(single(Atom(Kind.FLOAT, (left, right), expr.op.value, expr.bits)), bounds)
        return constant(apply_float(expr.op, expr.bits, left.constant, right.constant))
    if isinstance(expr, Count):
        operand = normalise(expr.operand, values, bounds)
        if operand.parts:
            return single(Atom(Kind.COUNT, (operand,), expr.what.value))
        return constant(count(expr.what, operand.constant))
    if isinstance(expr, Param | Special):
        return _fixed(leaf(expr), bounds)
    assert_never(expr)


def substituted(term: Term, replacements: Mapping[int, Term], bounds: KnownBounds) -> Term:
    kept = {register: single(leaf(Var(register))) for register in registers(term)}
    return normalise(spell(term), {**kept, **replacements}, bounds)


def _fixed(atom: Atom, bounds: KnownBounds) -> Term:
    """Only what the launch pins is folded: an index stays an index under `if t == 0`."""
    low, high = bounds.always[atom]
    return constant(int(low)) if low == high else single(atom)


def _shape_is_known(bounds: KnownBounds) -> bool:
    """Until then `RANK` is kept whole, for launch inference to recognise."""
    return not _fixed(_HEIGHT, bounds).parts and not _fixed(_DEPTH, bounds).parts


def _binary(op: Op, left: Term, right: Term, bounds: KnownBounds) -> Term:
    if op is Op.ADD or op is Op.SUB:
        return add(left, right, 1 if op is Op.ADD else -1)
    if op is Op.MUL:
        return arithmetic.multiply(left, right)
    too_far = op in (Op.SHL, Op.SHR) and abs(right.constant) > LONGEST_SHIFT
    if not left.parts and not right.parts and not too_far:
        return constant(OPERATORS[op](left.constant, right.constant))
    if op is Op.LT:
        return compare(Kind.LE, plus(subtract(left, right), 1), bounds)
    if op in (Op.EQ, Op.NE, Op.LE):
        return compare(Kind(op.value), subtract(left, right), bounds)
    return _OPERATIONS[op](Kind(op.value), left, right, bounds)


def _select(expr: Select, values: Mapping[int, Term], bounds: KnownBounds) -> Term:
    condition = truth(normalise(expr.condition, values, bounds), bounds)
    if not condition.parts:
        return normalise(expr.then if condition.constant else expr.otherwise, values, bounds)
    then = normalise(expr.then, values, bounds.given(condition))
    otherwise = normalise(expr.otherwise, values, bounds.given(condition, holds=False))
    return select(condition, then, otherwise, bounds)
