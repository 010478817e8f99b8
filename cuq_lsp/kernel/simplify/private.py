"""Turns a thread's own arrays into registers, once every access to them has a constant offset."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import count, pairwise

from cuq_lsp.kernel.expr import Const, Var, Wrap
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
    promoted = {buffer for buffer, stmts in users.items() if _has_separate_cells(stmts)}
    if not promoted:
        return body
    used = assigned(body).union(*(variables(expr) for stmt in statements(body) for expr in expressions(stmt)))
    cells: dict[tuple[int, object], int] = defaultdict(count(max(used, default=0) + 1).__next__)

    def in_registers(stmt: Stmt) -> tuple[Stmt]:
        if not isinstance(stmt, Load | Store) or stmt.access.buffer not in promoted:
            return (stmt,)
        cell = cells[stmt.access.buffer, stmt.access.offset]
        if isinstance(stmt, Load):
            return (Assign(stmt.target, Var(cell)),)
        return (Assign(cell, Wrap(8 * stmt.access.width, False, stmt.value)),)

    return rewrite(body, in_registers)


def _as_plain(stmt: Stmt, buffers: Sequence[Buffer]) -> Body:
    """No other thread can come between the halves of an atomic update of a thread's own memory."""
    if not isinstance(stmt, Update) or buffers[stmt.access.buffer].space is not Space.LOCAL:
        return (stmt,)
    access = replace(stmt.access, strong=None)
    return Load(stmt.site, stmt.target, access), Store(stmt.site, access, stmt.value)


def _has_separate_cells(users: list[Stmt]) -> bool:
    extents = set()
    for stmt in users:
        match access_of(stmt):
            case Access(_, Const(offset), width):
                extents.add((offset, offset + width))
            case _:
                return False
    return all(first[1] <= second[0] for first, second in pairwise(sorted(extents)))
