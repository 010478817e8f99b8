"""Turns a thread's own arrays into registers, once every access to them has a constant offset."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import count, pairwise

from cuq_lsp.kernel.expr import Binary, Const, Expr, Op, Var, Wrap
from cuq_lsp.kernel.program import Buffer, Space
from cuq_lsp.kernel.stmt import Access, Assign, Body, Load, Stmt, Store, Update
from cuq_lsp.kernel.walk import access_of, assigned, expressions, rewrite, statements, variables


def promote(body: Body, buffers: Sequence[Buffer]) -> Body:
    if all(buffer.space is not Space.LOCAL for buffer in buffers):
        return body
    body = rewrite(body, lambda stmt: _as_plain(stmt, buffers))
    users: dict[int, list[Stmt]] = defaultdict(list)
    for stmt in statements(body):
        if (access := access_of(stmt)) and buffers[access.buffer].space is Space.LOCAL:
            users[access.buffer].append(stmt)
    promotable = {buffer: stmts for buffer, stmts in users.items() if not buffers[buffer].may_be_unwritten}
    cuts = {buffer: found for buffer, stmts in promotable.items() if (found := _boundaries(stmts))}
    if not cuts:
        return body
    used = assigned(body).union(*(variables(expr) for stmt in statements(body) for expr in expressions(stmt)))
    cells: dict[tuple[int, int], int] = defaultdict(count(max(used, default=0) + 1).__next__)

    def in_registers(stmt: Stmt) -> Body:
        if not isinstance(stmt, Load | Store) or stmt.access.buffer not in cuts:
            return (stmt,)
        access = stmt.access
        assert isinstance(access.offset, Const)
        start = access.offset.value
        within = (cut for cut in cuts[access.buffer] if start <= cut <= start + access.width)
        parts = [
            (cells[access.buffer, a], Const(256 ** (a - start)), 8 * (b - a)) for a, b in pairwise(within)
        ]
        if isinstance(stmt, Store):
            shifted = (_scaled(Op.DIV, stmt.value, weight) for _, weight, _ in parts)
            return tuple(
                Assign(cell, Wrap(bits, False, value))
                for (cell, _, bits), value in zip(parts, shifted, strict=True)
            )
        terms = (_scaled(Op.MUL, Var(cell), weight) for cell, weight, _ in parts)
        return (Assign(stmt.target, reduce(partial(Binary, Op.ADD), terms)),)

    return rewrite(body, in_registers)


def _scaled(op: Op, value: Expr, weight: Const) -> Expr:
    return value if weight == Const(1) else Binary(op, value, weight)


def _as_plain(stmt: Stmt, buffers: Sequence[Buffer]) -> Body:
    """No other thread can come between the halves of an atomic update of a thread's own memory."""
    if not isinstance(stmt, Update) or buffers[stmt.access.buffer].space is not Space.LOCAL:
        return (stmt,)
    access = replace(stmt.access, strong=None)
    return Load(stmt.site, stmt.target, access), Store(stmt.site, access, stmt.value)


def _boundaries(users: list[Stmt]) -> list[int]:
    """Where accesses start or end, so that each covers whole cells. Empty if an offset is computed."""
    cuts: set[int] = set()
    for stmt in users:
        match access_of(stmt):
            case Access(_, Const(offset), width):
                cuts |= {offset, offset + width}
            case _:
                return []
    return sorted(cuts)
