"""Branches that become selects leave every register as it was."""

import random

import pytest

from cuq_lsp.kernel.evaluate import evaluate
from cuq_lsp.kernel.expr import Var
from cuq_lsp.kernel.simplify.selects import as_selects
from cuq_lsp.kernel.stmt import Assign, Block, Exit, If
from tests.support.build import add, lt
from tests.support.execution import executed

REGISTERS = (1, 2, 3)


def random_body(chance, labels, depth):
    def statement():
        first, second = (Var(chance.choice(REGISTERS)) for _ in range(2))
        kind = chance.choice(["assign"] * 2 + ["if", "if", "block"] * bool(depth) + ["exit"] * bool(labels))
        if kind == "if":
            return If(0, lt(first, second), *(random_body(chance, labels, depth - 1) for _ in range(2)))
        if kind == "block":
            return Block(depth, random_body(chance, [*labels, depth], depth - 1))
        return (
            Exit(chance.choice(labels))
            if kind == "exit"
            else Assign(first.index, add(second, chance.randint(-3, 3)))
        )

    return tuple(statement() for _ in range(chance.randint(1, 3)))


def result(body, start):
    values = dict(zip(REGISTERS, start, strict=True))

    def value_of(expr):
        return evaluate(expr, lambda register: values.get(register.index, 0))

    for each in executed(body, value_of):
        values[each.target] = value_of(each.value)
    return [values[register] for register in REGISTERS]


@pytest.mark.parametrize("seed", range(4))
def test_the_registers_end_the_same(seed):
    chance = random.Random(seed)
    for _ in range(50):
        # Naming each register keeps the new ones apart from them.
        body = (*(Assign(each, Var(each)) for each in REGISTERS), *random_body(chance, [], 4))
        flat, start = as_selects(body, lambda _: True), [chance.randint(0, 3) for _ in REGISTERS]
        assert not any(isinstance(each, If) for each in flat)
        assert result(flat, start) == result(body, start)
