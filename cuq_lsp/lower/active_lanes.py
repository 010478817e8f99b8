"""Gives a meaning to the warp operations whose mask comes from `activemask`.

PTX promises only that the mask holds a lane's own bit, and that the lanes in it are at that instruction
together. Until a branch parts them, an operation over that mask cannot diverge. It becomes one over the lane
alone, which is an execution that PTX allows, or else gives any value. Neither orders memory.
"""

from collections import defaultdict
from collections.abc import Iterator, Set
from dataclasses import replace
from itertools import chain, count, takewhile

from cuq_lsp.kernel.dataflow import DataFlow, inputs
from cuq_lsp.kernel.expr import Binary, Const, Expr, Geometry, Op, Special, Var, Wrap
from cuq_lsp.kernel.origin import Lowered
from cuq_lsp.kernel.program import WARP_SIZE
from cuq_lsp.kernel.stmt import Assign, Body, Choice, Collective, Exit, Havoc, If, Loop, Meet, Stmt
from cuq_lsp.kernel.walk import bodies, inner_exits, rewrite, statements, target_of
from cuq_lsp.lower.ptx.lanes import LANE, LANE_MASKS

_RESULT_BITS = 64
_OWN_BIT = LANE_MASKS["eq"]


def with_active_lanes(lowered: Lowered) -> Lowered:
    body = lowered.kernel.body
    chosen = {stmt.target for stmt in statements(body) if isinstance(stmt, Choice)}
    if not chosen:
        return lowered
    sites = count(max(lowered.origins) + 1)
    writers, origins = defaultdict[int, list[Stmt]](list), dict(lowered.origins)
    for stmt in statements(body):
        if (target := target_of(stmt)) is not None:
            writers[target].append(stmt)
    meetings = set(_over_active_lanes(body, writers))

    def alone(stmt: Stmt) -> Iterator[Stmt]:
        if not isinstance(stmt, Meet) or stmt not in meetings:
            yield stmt
        elif stmt.target is not None:
            origins[site := next(sites)] = origins[stmt.site]
            anything = Havoc(site, stmt.target, _RESULT_BITS)
            yield If(site, _involves_others(stmt), (anything,), (replace(stmt, mask=_OWN_BIT),))

    matters = not chosen.isdisjoint(DataFlow(body).slice(statements(body)).values)
    kernel = replace(lowered.kernel, body=rewrite(body, alone))
    return replace(lowered, kernel=kernel, origins=origins, splits_warps=matters)


def _involves_others(meet: Meet) -> Expr:
    assert meet.mask is not None
    if meet.collective is not Collective.SHUFFLE:
        return Binary(Op.NE, meet.mask, _OWN_BIT)
    is_named = Binary(Op.MOD, Binary(Op.SHR, meet.mask, meet.lane), Const(2))
    return Binary(Op.BOTH, Binary(Op.NE, meet.lane, LANE), is_named)


def _over_active_lanes(body: Body, writers: dict[int, list[Stmt]]) -> Iterator[Meet]:
    """Those that all the lanes of their mask are sure to reach. A mask is assigned right after its choice."""
    for at, stmt in enumerate(body):
        for inner in bodies(stmt):
            yield from _over_active_lanes(inner, writers)
        if isinstance(stmt, Choice) and (mask := target_of(body[at + 1])) is not None:
            for each in _run_together(body[at + 2 :], mask, writers):
                if isinstance(each, Meet) and _is_copy(each.mask, mask, writers):
                    yield each


def _run_together(rest: Body, mask: int, writers: dict[int, list[Stmt]]) -> list[Stmt]:
    """Supposes that every register is alike in all lanes, and withdraws those that may not be."""
    alike = set(writers)
    while True:
        parts = takewhile(lambda part: part is not None, (_together(stmt, alike) for stmt in rest))
        together = [stmt for part in parts for stmt in part or ()]
        places = set(map(id, together))
        kept = {mask} | {
            register
            for register in alike
            if all(
                isinstance(stmt, Assign)
                and _is_alike(stmt.value, alike)
                and (len(writers[register]) == 1 or id(stmt) in places)
                for stmt in writers[register]
            )
        }
        if kept == alike:
            return together
        alike = kept


def _together(stmt: Stmt, alike: Set[int]) -> list[Stmt] | None:
    """What the lanes run together within it. None if they may not all get past it together."""
    if not isinstance(stmt, If) or _is_alike(stmt.condition, alike):
        parts = [_together(each, alike) for each in chain(*bodies(stmt))]
        if None not in parts:
            return [stmt, *(each for part in parts for each in part or ())]
    within = list(statements((stmt,)))
    own_exits = inner_exits(within)
    may_stay_away = any(
        isinstance(each, Loop | Meet) or (isinstance(each, Exit) and each not in own_exits) for each in within
    )
    return None if may_stay_away else []


def _is_alike(expr: Expr, alike: Set[int]) -> bool:
    return not any(
        source.geometry is Geometry.THREAD_IDX
        if isinstance(source, Special)
        else isinstance(source, int) and source not in alike
        for source in inputs(expr)
    )


def _is_copy(expr: Expr | None, mask: int, writers: dict[int, list[Stmt]]) -> bool:
    match expr:
        case Wrap(bits, _, operand) if bits >= WARP_SIZE:
            return _is_copy(operand, mask, writers)
        case Var(register) if register == mask:
            return True
        case Var(register) if len(found := writers.get(register, [])) == 1:
            return isinstance(found[0], Assign) and _is_copy(found[0].value, mask, writers)
    return False
