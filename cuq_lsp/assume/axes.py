"""Which axes of the launch a kernel reads, and which it needs without reading them."""

from cuq_lsp.kernel.asynchrony import gate_waits
from cuq_lsp.kernel.dataflow import Arbitrary, BufferValue, DataFlow, Source, operand_inputs
from cuq_lsp.kernel.expr import (
    BLOCK_COUNT,
    LINEAR_BLOCK,
    RANK,
    Binary,
    Const,
    Expr,
    Geometry,
    Op,
    Param,
    Special,
    rank_in_cluster,
)
from cuq_lsp.kernel.program import Kernel, Space
from cuq_lsp.kernel.stmt import Body, Meet, Update, is_aligned
from cuq_lsp.kernel.walk import access_of, expressions, operands, statements, subexpressions

_SIZE_OF = {Geometry.THREAD_IDX: Geometry.BLOCK_DIM, Geometry.BLOCK_IDX: Geometry.GRID_DIM}


def axes_read(body: Body, cluster: int = 1) -> set[Special]:
    """The size of each axis whose index or size the body reads, beyond a block's rank in its cluster."""
    read: set[Special] = set()
    pending: list[Expr] = [expr for stmt in statements(body) for expr in expressions(stmt)]
    while pending:
        expr = pending.pop()
        if isinstance(expr, Special):
            read.add(size_of(expr))
        elif expr == RANK:
            read.add(Special(Geometry.BLOCK_DIM, 0))
        elif expr == BLOCK_COUNT:
            read.add(Special(Geometry.GRID_DIM, 0))
        elif not (_rejects_axis(expr) or expr in (LINEAR_BLOCK, rank_in_cluster(cluster))):
            pending += operands(expr)
    return read


def axes_needed(kernel: Kernel) -> set[Special]:
    """A ticket stands in for the block index, and a warp operation needs lanes."""
    needs = {
        Geometry.GRID_DIM: _indexes_by_ticket(kernel),
        Geometry.BLOCK_DIM: needs_whole_warps(kernel.body) or bool(gate_waits(kernel.body)),
    }
    return {Special(geometry, 0) for geometry, is_needed in needs.items() if is_needed}


def needs_others(body: Body) -> bool:
    """Whether it cannot end in a thread that runs alone."""
    return bool(gate_waits(body)) or any(map(is_aligned, statements(body)))


def needs_whole_warps(body: Body) -> bool:
    """Whether a warp operation names its lanes without asking which of them exist."""
    masks = [stmt.mask for stmt in statements(body) if isinstance(stmt, Meet) and stmt.mask is not None]
    flow = DataFlow(body if masks else ())
    return not all(any(map(_may_count_lanes, flow.behind(mask))) for mask in masks)


def _may_count_lanes(source: Source) -> bool:
    return isinstance(source, Arbitrary | BufferValue | Param) or source == Special(Geometry.BLOCK_DIM, 0)


def _indexes_by_ticket(kernel: Kernel) -> bool:
    """Whether an address comes from the old value of a counter in global memory."""
    updates = [
        stmt
        for stmt in statements(kernel.body)
        if isinstance(stmt, Update) and kernel.buffers[stmt.access.buffer].space is Space.GLOBAL
    ]
    if not updates:
        return False
    flow = DataFlow(kernel.body, operand_inputs)
    addresses = flow.behind(*(access.offset for access in map(access_of, statements(kernel.body)) if access))
    return any(
        isinstance(part, Binary)
        and part.op in (Op.ADD, Op.SUB)
        and BufferValue(stmt.access.buffer) in flow.behind(part)
        for stmt in updates
        if BufferValue(stmt.access.buffer) in addresses
        for part in subexpressions(stmt.value)
    )


def size_of(special: Special) -> Special:
    return Special(_SIZE_OF.get(special.geometry, special.geometry), special.axis)


def _rejects_axis(expr: Expr) -> bool:
    """`block.y == 1` is how a kernel makes sure that an axis is not in use."""
    match expr:
        case Binary(Op.EQ | Op.NE, Special(Geometry.BLOCK_DIM | Geometry.GRID_DIM, axis), Const(1)):
            return axis > 0
    return False
