"""Lets a counter grow without wrapping if only its low bits are used, as those of a ring's position are."""

from collections import defaultdict
from collections.abc import Iterator
from math import inf

from cuq_lsp.kernel.expr import Binary, Const, Expr, Op, Var, Wrap
from cuq_lsp.kernel.stmt import Assign, Body, Operate, Stmt
from cuq_lsp.kernel.walk import expressions, operands, rewrite, statements

_WIDEST = 64


def without_idle_wraps(body: Body) -> Body:
    """In asynchronous code, whose proofs equate such a counter with a count. Known ranges no longer hold."""
    if not any(isinstance(stmt, Operate) for stmt in statements(body)):
        return body
    used = _bits_used(body)

    def unwrapped(stmt: Stmt) -> Body:
        match stmt:
            case Assign(target, Wrap(bits, _, Binary(Op.ADD, Var(), Const()) as exact)) if (
                used[target] <= bits
            ):
                return (Assign(target, exact),)
        return (stmt,)

    return rewrite(body, unwrapped)


def _bits_used(body: Body) -> dict[int, float]:
    used: dict[int, float] = defaultdict(int)
    while more := [
        (register, bits)
        for stmt in statements(body)
        for expr in expressions(stmt)
        for register, bits in _reads(expr, used[stmt.target] if isinstance(stmt, Assign) else inf)
        if bits > used[register]
    ]:
        for register, bits in more:
            used[register] = max(used[register], bits if bits <= _WIDEST else inf)
    return used


def _reads(expr: Expr, bits: float) -> Iterator[tuple[int, float]]:
    """How many low bits of each register decide so many of the value."""
    match expr:
        case Var(register):
            yield register, bits
        case Binary(Op.MOD, inner, Const(power)) if power > 0 and power.bit_count() == 1:
            yield from _reads(inner, min(bits, power.bit_length() - 1))
        case Binary(Op.DIV, inner, Const(power)) if power > 0 and power.bit_count() == 1:
            yield from _reads(inner, bits + power.bit_length() - 1)
        case _:
            keeps = isinstance(expr, Wrap) or (
                isinstance(expr, Binary) and expr.op in (Op.ADD, Op.SUB, Op.XOR)
            )
            for operand in operands(expr):
                yield from _reads(operand, bits if keeps else inf)
