"""Python's `evaluate` and Coq's `eval` give the same value for every operator."""

import random
import re
import struct
from itertools import product

import pytest

from cuq_lsp.base.budget import Budget
from cuq_lsp.coq import data, terms
from cuq_lsp.coq.theorems import Script
from cuq_lsp.kernel.evaluate import evaluate, launch_value
from cuq_lsp.kernel.expr import (
    Binary,
    BitCount,
    Const,
    Count,
    Float,
    FloatOp,
    Geometry,
    Op,
    Param,
    Select,
    Special,
    Wrap,
)
from cuq_lsp.kernel.program import Launch, Thread

INTEGERS = [0, 1, -1, 2, 7, -7, 127, 128, -128, -129, 2**31, 2**32 - 1, -(2**63), 2**64 + 5]
DISTANCES = [0, 1, -1, 5, -5, 31, 64]
REALS = [
    0.0,
    -0.0,
    1.0,
    -1.5,
    0.1,
    3.0,
    16777217.0,
    1e-40,
    -3.3e38,
    float("inf"),
    float("-inf"),
    float("nan"),
]
LEFT, RIGHT = Param(0), Param(1)


def patterns(bits):
    chance = random.Random(bits)
    usual = [int.from_bytes(struct.pack("<f" if bits == 32 else "<d", real), "little") for real in REALS]
    largest = usual[REALS.index(float("inf"))] - 1
    return [*usual, 1, largest, 2**bits - 1, *(chance.getrandbits(bits) for _ in range(5))]


def assert_agreement(checker, expr, lefts, rights=(0,)):
    pairs = f"list_prod {data.text(tuple(lefts))} {data.text(tuple(rights))}"
    context = "Context (fun i => match i with O => fst p | _ => snd p end) (fun _ _ => 0)"
    in_coq = values(
        checker, f"map (fun p => eval ({context}) (fun _ => 0) {data.text(terms.expression(expr))}) ({pairs})"
    )
    operands = list(product(lefts, rights))
    in_python = [evaluate(expr, lambda leaf, pair=pair: pair[leaf.index]) for pair in operands]
    assert list(zip(operands, in_coq, strict=True)) == list(zip(operands, in_python, strict=True))


def values(checker, term):
    text = f"Set Printing Depth 100000. Eval vm_compute in {term}."
    printed = checker.load(Script((), text), Budget()).printed
    return [int(number) for number in re.findall(r"-?\d+", printed)]


@pytest.mark.parametrize("op", Op)
def test_binary(checker, op):
    assert_agreement(
        checker, Binary(op, LEFT, RIGHT), INTEGERS, DISTANCES if op in (Op.SHL, Op.SHR) else INTEGERS
    )


@pytest.mark.parametrize(
    "expr",
    [
        *(Count(what, LEFT) for what in BitCount),
        *(Wrap(bits, signed, LEFT) for bits in (1, 8, 32, 64) for signed in (False, True)),
        Select(LEFT, Const(3), Const(-4)),
    ],
)
def test_unary(checker, expr):
    assert_agreement(checker, expr, INTEGERS)


@pytest.mark.parametrize("bits", [32, 64])
@pytest.mark.parametrize("op", FloatOp)
def test_float(checker, op, bits):
    expr = Float(op, bits, LEFT, RIGHT)
    if op is FloatOp.FROM_INT:
        assert_agreement(checker, expr, [*INTEGERS, 2**24 + 1, 2**53 + 1, 2**60 + 2**36 + 1, 2**128 - 1])
    elif op is FloatOp.RESIZE:
        assert_agreement(checker, expr, patterns(96 - bits))
    elif op in (FloatOp.SQRT, FloatOp.TO_INT):
        assert_agreement(checker, expr, patterns(bits))
    else:
        assert_agreement(checker, expr, patterns(bits), patterns(bits)[::2])


def test_indices(checker):
    launch, thread = Launch((3, 5, 7), (4, 6, 8), ()), Thread(59, 131)
    leaves = [Special(geometry, axis) for geometry in Geometry for axis in range(3)]
    context = "context_of (Launch (Extent 3 5 7) (Extent 4 6 8) [] (fun _ _ => 0)) (Thread 0 59 131)"
    in_coq = values(
        checker, f"map (eval ({context}) (fun _ => 0)) {data.text(tuple(map(terms.expression, leaves)))}"
    )
    assert in_coq == [launch_value(leaf, launch, thread) for leaf in leaves]
