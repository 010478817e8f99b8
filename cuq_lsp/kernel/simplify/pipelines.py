"""Idioms of pipelined kernels, rewritten so that their waits and signals are arithmetic on indices."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from cuq_lsp.kernel.expr import RANK, ZERO, Binary, Const, Expr, Geometry, Op, Special, Var
from cuq_lsp.kernel.program import EVERY_LANE, WARP_SIZE, Kernel
from cuq_lsp.kernel.stmt import (
    Access,
    Assign,
    Assume,
    Await,
    Block,
    Body,
    ClusterArrive,
    Collective,
    Fence,
    If,
    Load,
    Loop,
    Meet,
    Operate,
    Order,
    Queue,
    Return,
    Signal,
    Stmt,
    Store,
    Strong,
)
from cuq_lsp.kernel.walk import assigned, inner_exits, map_bodies, operands, statements, variables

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
    """`expect_tx` is `arrive.expect_tx` if the thread only issues copies until it arrives at that mbarrier.

    Where the two could fall into different phases, the earlier arrival is one too many for the first.
    """
    result: list[Stmt] = []
    for stmt in body:
        result = _joined(result, stmt) or [*result, map_bodies(stmt, with_joined_arrivals)]
    return tuple(result)


def _joined(earlier: Sequence[Stmt], arrival: Stmt) -> list[Stmt] | None:
    """These statements and then the arrival, if that joins an `expect_tx` among them."""
    if (
        not isinstance(arrival, Operate)
        or not isinstance(signal := arrival.operation, Signal)
        or signal.after
    ):
        return None
    *gate, arrivals, size = arrival.operands
    read = set[int]().union(*map(variables, arrival.operands))
    for at, stmt in reversed(list(enumerate(earlier)) if arrivals != ZERO else ()):
        joined: Stmt | None = None
        match stmt:
            case Operate(
                _, Signal(int(buffer), Strong(Order.RELAXED), None, False), (*same, Const(0), expected)
            ):
                if (buffer, same) == (signal.buffer, gate):
                    total = expected if size == ZERO else Binary(Op.ADD, expected, size)
                    joined = replace(arrival, operands=(*gate, arrivals, total))
            case If(_, _, then, otherwise):
                arms = _joined(then, arrival), _joined(otherwise, arrival)
                if any(arms):
                    joined = replace(
                        stmt,
                        then=tuple(arms[0] or (*then, arrival)),
                        otherwise=tuple(arms[1] or (*otherwise, arrival)),
                    )
        if joined:
            return [*earlier[:at], joined, *earlier[at + 1 :]]
        if not _only_issues(stmt) or read & assigned((stmt,)):
            break
    return None


def with_releasing_arrivals(body: Body, fence: Strong | None = None) -> Body:
    """A relaxed arrival releases if nothing is accessed since a `fence` of its scope."""
    result: list[Stmt] = []
    for stmt in body:
        match stmt:
            case Fence(_, strong) if strong.order.releases:
                fence = strong
            case Operate(_, Signal(strong=strong, after=None) | ClusterArrive(strong) as arrival):
                if fence and strong and strong.order is Order.RELAXED and fence.scope.covers(strong.scope):
                    stmt = replace(
                        stmt, operation=replace(arrival, strong=Strong(Order.RELEASE, strong.scope))
                    )
            case _:
                stmt = map_bodies(
                    stmt, partial(with_releasing_arrivals, fence=fence if isinstance(stmt, If) else None)
                )
                fence = (
                    fence
                    if all(isinstance(each, Assign | Assume | If) for each in statements((stmt,)))
                    else None
                )
        result.append(stmt)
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


def _only_issues(stmt: Stmt) -> bool:
    """Nothing in it waits, leaves it, or is released by an arrival."""
    within = list(statements((stmt,)))
    own_exits = inner_exits(within)

    def issues(each: Stmt) -> bool:
        match each:
            case Operate(_, Signal(after=Queue.COPIES), (_, _, Const(0), _)):
                return True
            case (
                Operate(_, Signal(after=queue))
                | Load(access=Access(queue=queue))
                | Store(access=Access(queue=queue))
            ):
                return queue is Queue.BULK_LOADS
        return isinstance(each, Assign | Assume | If | Block | Loop) or each in own_exits

    return all(map(issues, within))
