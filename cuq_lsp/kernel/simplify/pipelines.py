"""Idioms of pipelined kernels, rewritten so that their waits and signals are arithmetic on indices."""

from collections.abc import Iterator
from dataclasses import replace

from cuq_lsp.kernel.expr import RANK, Binary, Const, Expr, Geometry, Op, Special, Var
from cuq_lsp.kernel.program import EVERY_LANE, WARP_SIZE, Kernel
from cuq_lsp.kernel.stmt import (
    Assign,
    Await,
    Body,
    Collective,
    Fence,
    Meet,
    Operate,
    Order,
    Queue,
    Return,
    Signal,
    Stmt,
    Strong,
)
from cuq_lsp.kernel.walk import map_bodies, operands, statements

_X = Special(Geometry.THREAD_IDX, 0)
_FLAT = {Binary(Op.EQ, Special(Geometry.BLOCK_DIM, axis), Const(1)) for axis in (1, 2)}


def without_idle_shuffles(body: Body, kernel: Kernel) -> Body:
    """A broadcast of what all lanes have already, such as the warp's number, gives each its own value.

    Only as long as all threads have gone through the same meetings, so that lane 0 is at this very one.
    """
    indices = (RANK, _X) if _FLAT.issubset(kernel.requires) else (RANK,)

    def is_per_warp(expr: Expr) -> bool:
        match expr:
            case Binary(Op.DIV, index, Const(unit)) if index in indices and unit % WARP_SIZE == 0:
                return True
            case Var() | Special(Geometry.THREAD_IDX):
                return False
        return all(map(is_per_warp, operands(expr)))

    def rewritten() -> Iterator[Stmt]:
        in_step = True
        for stmt in body:
            match stmt:
                case Meet(_, mask, Collective.SHUFFLE, int(target), offer, Const(0)) if (
                    in_step and mask == EVERY_LANE and is_per_warp(offer)
                ):
                    yield from (replace(stmt, target=None), Assign(target, offer))
                case _:
                    yield stmt
            others = (each for each in statements((stmt,)) if each is not stmt or not _is_of_all(each))
            in_step = in_step and not any(isinstance(each, Meet | Return) for each in others)

    return tuple(rewritten())


def _is_of_all(stmt: Stmt) -> bool:
    return isinstance(stmt, Meet) and stmt.mask in (None, EVERY_LANE)


def with_joined_arrivals(body: Body) -> Body:
    """`expect_tx` right before an arrival at the same mbarrier is `arrive.expect_tx`.

    A signal that only takes bytes off later may stand between the two.
    """
    result: list[Stmt] = []
    for stmt in body:
        at = len(result) - 1 - any(map(_only_lands, result[-1:]))
        match result[at : at + 1], stmt:
            case (
                [Operate(_, Signal(int(buffer), strong, None, False), (*gate, Const(0), expected))],
                Operate(_, Signal(same, _, None), (*again, arrivals, Const(0))),
            ) if (buffer, gate) == (same, again) and strong and strong.order is Order.RELAXED:
                result[at] = replace(stmt, operands=(*gate, arrivals, expected))
            case _:
                result.append(map_bodies(stmt, with_joined_arrivals))
    return tuple(result)


def with_acquiring_waits(body: Body) -> Body:
    """A relaxed wait right before a fence acquires. The model ends a copy only at such a wait."""
    result: list[Stmt] = []
    for stmt in body:
        match result[-1:], stmt:
            case [Operate(_, Await(_, Strong(Order.RELAXED, scope)) as wait) as last], Fence(_, strong) if (
                strong.order.acquires
            ):
                acquires = Strong(Order.ACQUIRE, min(scope, strong.scope))
                result[-1] = replace(last, operation=replace(wait, strong=acquires))
        result.append(map_bodies(stmt, with_acquiring_waits))
    return tuple(result)


def _only_lands(stmt: Stmt) -> bool:
    match stmt:
        case Operate(_, Signal(after=Queue.COPIES), (_, _, Const(0), _)):
            return True
    return False
