"""The block that a reduction in shared memory is written for: as many threads as it reads cells."""

from collections.abc import Iterator, Sequence

from cuq_lsp.assume.path_conditions import GuardedStatement, constant_term, linear_terms
from cuq_lsp.kernel.expr import Binary, Const, Expr, Geometry, Op, Special
from cuq_lsp.kernel.program import WARP_SIZE, Kernel, Space
from cuq_lsp.kernel.stmt import Access, Load, Store
from cuq_lsp.kernel.walk import subexpressions, substitute

_THREAD, _SIZE = Special(Geometry.THREAD_IDX, 0), Special(Geometry.BLOCK_DIM, 0)


def reduced_extents(kernel: Kernel, guarded: Sequence[GuardedStatement]) -> Iterator[tuple[int, int]]:
    """With the first step's site. Each thread writes its own cell, and `if t < 128` adds cell `t + 128`."""
    filled = {
        place.stmt.access.buffer
        for place in guarded
        if isinstance(place.stmt, Store) and kernel.buffers[place.stmt.access.buffer].space is Space.SHARED
        if _distance(place.stmt.access, place) == 0 and not any(map(_is_about_threads, place.guards))
    }
    for buffer in sorted(filled):
        loads = [
            (_cells_read(place.stmt.access, place), place.stmt.site)
            for place in guarded
            if isinstance(place.stmt, Load) and place.stmt.access.buffer == buffer
        ]
        reaches = [(cells, site) for cells, site in loads if cells is not None]
        if len(reaches) == len(loads) and (farthest := max(reaches, default=(0, 0)))[0] >= WARP_SIZE:
            yield farthest


def _cells_read(access: Access, place: GuardedStatement) -> int | None:
    """0 for a thread's own cell or the result. None unless it is a step with a literal stride."""
    if access.offset == Const(0) or (distance := _distance(access, place)) == 0:
        return 0
    if distance is None or any(_SIZE in subexpressions(guard) for guard in place.guards):
        return None
    limits = (_limit(_at_first_step(guard, place)) for guard in place.guards)
    active = min(filter(None, limits), default=None)
    return None if active is None else distance + active


def _distance(access: Access, place: GuardedStatement) -> int | None:
    """In cells, from the thread's own."""
    offset = _at_first_step(access.offset, place)
    is_beside = next(linear_terms(offset)) == {_THREAD: access.width}
    return constant_term(offset) // access.width if is_beside else None


def _at_first_step(expr: Expr, place: GuardedStatement) -> Expr:
    """A stride that is halved has no constant step."""
    return substitute(expr, {name: each.start for name, each in place.counters.items() if not each.step})


def _limit(guard: Expr) -> int | None:
    match guard:
        case Binary(Op.LT | Op.LE as op, left, Const(limit)) if left == _THREAD:
            return limit + (op is Op.LE)
        case Binary(Op.EQ, left, Const(0)) if left == _THREAD:
            return 1
    return None


def _is_about_threads(guard: Expr) -> bool:
    """`block * size + t < n` is about the data instead."""
    indices = {part.geometry for part in subexpressions(guard) if isinstance(part, Special)}
    return Geometry.THREAD_IDX in indices and Geometry.BLOCK_IDX not in indices
