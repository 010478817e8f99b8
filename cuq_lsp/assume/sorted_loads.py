"""Tells a single thread what `sorted` means for its own loads, such as that `end - start` is not negative."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import count

from cuq_lsp.kernel.expr import Binary, Const, Expr, Op, Var, Wrap
from cuq_lsp.kernel.origin import Lowered
from cuq_lsp.kernel.program import Arranged, Arrangement, Elements
from cuq_lsp.kernel.stmt import Assign, Assume, Because, Body, Load, Stmt
from cuq_lsp.kernel.walk import assigned, map_bodies

_Loaded = tuple[Var, Var]  # the registers that keep an offset and its element


def assuming_sorted(lowered: Lowered, arrangements: Iterable[Arrangement]) -> Lowered:
    body = lowered.kernel.body
    for each in arrangements:
        if each.how is Arranged.SORTED:
            body = _compared(body, each.elements, None, count(max(assigned(body), default=0) + 1))
    return replace(lowered, kernel=replace(lowered.kernel, body=body))


def _compared(body: Body, of: Elements, last: _Loaded | None, spare: Iterator[int]) -> Body:
    """Compares each load of an element with the last one that is sure to have come before it."""
    result: list[Stmt] = []
    for stmt in body:
        if not isinstance(stmt, Load) or (stmt.access.buffer, stmt.access.width) != (of.buffer, of.width):
            result.append(map_bodies(stmt, lambda inner: _compared(inner, of, last, spare)))  # noqa: B023 (used at once)
            continue
        offset, element = Var(next(spare)), Var(next(spare))
        value = Wrap(8 * of.width, True, Var(stmt.target)) if of.signed else Var(stmt.target)
        result += [Assign(offset.index, stmt.access.offset), stmt, Assign(element.index, value)]
        if last:
            orders = ((last, (offset, element)), ((offset, element), last))
            result += (Assume(stmt.site, _in_order(of, *order), Because.ELEMENTS) for order in orders)
        last = offset, element
    return tuple(result)


def _in_order(of: Elements, lower: _Loaded, higher: _Loaded) -> Expr:
    holds = Binary(Op.EITHER, Binary(Op.LT, higher[0], lower[0]), Binary(Op.LE, lower[1], higher[1]))
    for offset, _ in (lower, higher):
        is_other = Binary(Op.NE, Binary(Op.MOD, offset, Const(of.stride)), Const(of.first))
        holds = Binary(Op.EITHER, is_other, holds)
    return holds
