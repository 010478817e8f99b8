"""Fills in what neither comments nor the crate say about a launch."""

from collections.abc import Iterator
from functools import partial, reduce

from cuq_lsp.assume.axes import axes_needed, axes_read, needs_whole_warps, size_of
from cuq_lsp.assume.block_size import Limit, block_bounds
from cuq_lsp.assume.condition_text import condition_text
from cuq_lsp.assume.flags import unstated_flags
from cuq_lsp.assume.preconditions import Preconditions, Size
from cuq_lsp.assume.stated import starting_value
from cuq_lsp.assume.warpgroups import warpgroup_sites
from cuq_lsp.kernel.expr import BLOCK, GRID, ZERO, Binary, Const, Expr, Op, Special
from cuq_lsp.kernel.origin import Lowered
from cuq_lsp.kernel.program import WARP_SIZE, WARPGROUP_SIZE, Kernel
from cuq_lsp.kernel.stmt import Assign, Assume, Body, If
from cuq_lsp.kernel.walk import conjuncts
from cuq_lsp.report.findings import Assumption

UNREAD = "inferred from the indices that the kernel reads"
_DEMANDED = "inferred: the kernel does nothing with any other size"


def pin_unread_axes(preconditions: Preconditions, lowered: Lowered, *, x_too: bool) -> None:
    """A kernel that reads no index gets any 1-D launch."""
    read = axes_read(lowered.kernel.body) | set(map(size_of, lowered.hidden_reads))
    used = read | axes_needed(lowered.kernel) if read and x_too else read | {BLOCK[0], GRID[0]}
    for axis in BLOCK + GRID:
        if axis not in used and preconditions.is_open(axis):
            preconditions.pin(axis, Size(1, UNREAD, inferred=True))


def pin_demanded_axes(preconditions: Preconditions, kernel: Kernel) -> None:
    """A kernel that does nothing unless its block has one size would be proved, emptily, for any other."""
    for condition in _entry_conditions(kernel.body):
        match condition:
            case Binary(Op.EQ, Special() as axis, Const(size)) if axis in BLOCK and size > 0:
                if preconditions.is_open(axis) and preconditions.allows(axis, size):
                    preconditions.pin(axis, Size(size, _DEMANDED, inferred=True))


def _entry_conditions(body: Body) -> Iterator[Expr]:
    """What a thread must pass before it does anything."""
    for stmt in body:
        if isinstance(stmt, Assume):
            yield from conjuncts(stmt.condition)
        elif isinstance(stmt, If) and stmt is body[-1] and not stmt.otherwise:
            yield from conjuncts(stmt.condition)
            yield from _entry_conditions(stmt.then)
        elif not isinstance(stmt, Assign):
            return


def pin_bounded_axes(preconditions: Preconditions, lowered: Lowered) -> None:
    wanted = [axis.axis for axis in BLOCK if preconditions.is_open(axis)]
    if not wanted:
        return
    known = {axis.axis: preconditions.sizes[axis].value for axis in BLOCK if axis in preconditions.sizes}
    for axis, bound in block_bounds(lowered.kernel, known, wanted).items():
        extent = bound.extent
        # An array may have spare cells. A stride has none, so an odd one is left to be reported.
        if len(known) == 2 and bound.limit is Limit.ARRAY and needs_whole_warps(lowered.kernel.body):
            extent = extent // WARP_SIZE * WARP_SIZE or extent
        if not preconditions.allows(BLOCK[axis], extent):
            continue
        frames = lowered.origins[bound.site].frames
        reason = f"inferred: the most that {bound.limit} allows"
        span = frames[-1] if frames else None
        preconditions.pin(BLOCK[axis], Size(extent, reason, span, inferred=True, rival=bound.rival))


def require_whole_warps(preconditions: Preconditions, lowered: Lowered) -> None:
    """Only of a block that nothing else has settled."""
    body = lowered.kernel.body
    unit, what = (WARPGROUP_SIZE, "warpgroup") if warpgroup_sites(lowered) else (WARP_SIZE, "warp")
    sizes = preconditions.sizes
    axes = [axis for axis in BLOCK if axis not in sizes or sizes[axis].value > 1]
    free = [axis for axis in axes if axis not in sizes]
    is_open = bool(free) and all(map(preconditions.is_unsettled, free))
    if is_open and preconditions.allows(free[0], unit) and needs_whole_warps(body):
        threads = reduce(partial(Binary, Op.MUL), list[Expr](axes))
        condition = Binary(Op.EQ, Binary(Op.MOD, threads, Const(unit)), ZERO)
        reason = f"inferred: its {what} operations need whole {what}s"
        preconditions.require([condition], Assumption(condition_text(condition), reason))


def start_flags(preconditions: Preconditions, lowered: Lowered) -> None:
    for cell in unstated_flags(preconditions.imposed_on(lowered).kernel):
        reason = "inferred: a lock, flag or counter with no stated value"
        preconditions.require([cell], Assumption(starting_value(lowered, cell), reason))
