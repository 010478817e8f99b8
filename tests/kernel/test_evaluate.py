import math

import pytest

from cuq_lsp.kernel.evaluate import evaluate, launch_value
from cuq_lsp.kernel.expr import RANK, Binary, BitCount, Const, Count, FloatOp, Op, Wrap
from cuq_lsp.kernel.floats import apply_float, to_bits
from cuq_lsp.kernel.program import Launch, Thread


def value(expr):
    return evaluate(expr, lambda leaf: launch_value(leaf, Launch((2, 1, 1), (4, 3, 2), ()), Thread(1, 17)))


@pytest.mark.parametrize(
    ("op", "left", "right", "expected"),
    [
        (Op.DIV, -7, 2, -4),
        (Op.MOD, 7, -2, -1),
        (Op.QUOT, -7, 2, -3),
        (Op.REM, -7, 2, -1),
        (Op.DIV, 7, 0, 0),
        (Op.MOD, 7, 0, 7),
        (Op.QUOT, 7, 0, 0),
        (Op.REM, 7, 0, 7),
        (Op.SHL, -7, -1, -4),
        (Op.SHR, 3, -2, 12),
        (Op.BOTH, 2, 4, 1),
    ],
)
def test_operators_at_their_edges(op, left, right, expected):
    assert value(Binary(op, Const(left), Const(right))) == expected


def test_wraps_counts_and_indices():
    assert [value(Wrap(8, signed, Const(-129))) for signed in (False, True)] == [127, 127]
    assert [value(Wrap(8, signed, Const(128))) for signed in (False, True)] == [128, -128]
    assert [value(Count(what, Const(n))) for n in (10, -1) for what in BitCount] == [2, 4, 0, 0]
    assert value(RANK) == 17


@pytest.mark.parametrize(
    ("op", "left", "right", "expected"),
    [
        (FloatOp.ADD, 2.0**24, 1.0, 2.0**24),
        (FloatOp.MUL, 3e38, 2.0, math.inf),
        (FloatOp.DIV, 1.0, -0.0, -math.inf),
        (FloatOp.DIV, 0.0, 0.0, math.nan),
        (FloatOp.MIN, 0.0, -0.0, -0.0),
        (FloatOp.MAX, math.nan, -1.0, -1.0),
        (FloatOp.SQRT, -1.0, 0.0, math.nan),
    ],
)
def test_single_precision(op, left, right, expected):
    assert apply_float(op, 32, to_bits(left, 32), to_bits(right, 32)) == to_bits(expected, 32)


def test_conversions():
    assert to_bits(math.nan, 32) == 0x7FFFFFFF
    just_over_half_way = 2**60 + 2**36 + 1
    assert apply_float(FloatOp.FROM_INT, 32, just_over_half_way) == to_bits(2.0**60 + 2.0**37, 32)
    assert apply_float(FloatOp.FROM_INT, 32, -(2**24) - 1) == to_bits(-(2.0**24), 32)
    floats = (-2.9, math.nan, math.inf)
    assert [apply_float(FloatOp.TO_INT, 64, to_bits(x, 64)) for x in floats] == [-2, 0, 2**128]
    assert apply_float(FloatOp.RESIZE, 32, to_bits(0.1, 64)) == 0x3DCCCCCD
