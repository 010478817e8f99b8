"""The value of an expression, exactly as `coq/Kernel/Expression.v` defines it."""

import operator
from collections.abc import Callable
from typing import assert_never

from cuq_lsp.kernel.expr import (
    Binary,
    BitCount,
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
    is_index,
)
from cuq_lsp.kernel.floats import apply_float
from cuq_lsp.kernel.program import Launch, Thread, coordinates

Leaf = Var | Param | Special


def evaluate(expr: Expr, value_of: Callable[[Leaf], int]) -> int:
    """`value_of` gives registers, arguments and indices. Only the chosen arm of a `Select` is read."""
    match expr:
        case Const(value):
            return value
        case Binary(op, left, right):
            return OPERATORS[op](evaluate(left, value_of), evaluate(right, value_of))
        case Wrap(bits, signed, operand):
            return wrap(bits, signed, evaluate(operand, value_of))
        case Select(condition, then, otherwise):
            return evaluate(then if evaluate(condition, value_of) else otherwise, value_of)
        case Count(what, operand):
            return count(what, evaluate(operand, value_of))
        case Float(op, bits, left, right):
            return apply_float(op, bits, evaluate(left, value_of), evaluate(right, value_of))
        case Var() | Param() | Special():
            return value_of(expr)
        case _:
            assert_never(expr)


def in_first_thread(others: int) -> Callable[[Leaf], int]:
    return lambda leaf: 0 if is_index(leaf) else others


def evaluate_at_start(expr: Expr, launch: Launch, thread: Thread) -> int:
    return evaluate(expr, lambda leaf: 0 if isinstance(leaf, Var) else launch_value(leaf, launch, thread))


def launch_value(leaf: Param | Special, launch: Launch, thread: Thread) -> int:
    """An argument, index or size, as this thread sees it."""
    if isinstance(leaf, Param):
        return launch.arguments[leaf.index]
    match leaf.geometry:
        case Geometry.THREAD_IDX:
            return coordinates(thread.rank, launch.block)[leaf.axis]
        case Geometry.BLOCK_IDX:
            return coordinates(thread.block, launch.grid)[leaf.axis]
        case Geometry.BLOCK_DIM:
            return launch.block[leaf.axis]
        case Geometry.GRID_DIM:
            return launch.grid[leaf.axis]


def wrap(bits: int, signed: bool, value: int) -> int:
    half = 1 << bits - 1 if signed else 0
    return (value + half) % (1 << bits) - half


def count(what: BitCount, value: int) -> int:
    if value < 0:
        return 0
    return value.bit_count() if what is BitCount.ONES else value.bit_length()


def _quot(left: int, right: int) -> int:
    magnitude = abs(left) // abs(right) if right else 0
    return magnitude if (left < 0) == (right < 0) else -magnitude


def _shift_left(value: int, distance: int) -> int:
    return value << distance if distance >= 0 else value >> -distance


OPERATORS: dict[Op, Callable[[int, int], int]] = {
    Op.ADD: operator.add,
    Op.SUB: operator.sub,
    Op.MUL: operator.mul,
    Op.DIV: lambda left, right: left // right if right else 0,
    Op.MOD: lambda left, right: left % right if right else left,
    Op.QUOT: _quot,
    Op.REM: lambda left, right: left - right * _quot(left, right),
    Op.MIN: min,
    Op.MAX: max,
    Op.AND: operator.and_,
    Op.OR: operator.or_,
    Op.XOR: operator.xor,
    Op.SHL: _shift_left,
    Op.SHR: lambda value, distance: _shift_left(value, -distance),
    Op.EQ: lambda left, right: int(left == right),
    Op.NE: lambda left, right: int(left != right),
    Op.LT: lambda left, right: int(left < right),
    Op.LE: lambda left, right: int(left <= right),
    Op.BOTH: lambda left, right: int(left != 0 and right != 0),
    Op.EITHER: lambda left, right: int(left != 0 or right != 0),
}
