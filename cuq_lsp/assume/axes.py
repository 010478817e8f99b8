"""Which axes of the launch a kernel reads."""

from cuq_lsp.kernel.expr import RANK, Binary, Const, Expr, Geometry, Op, Special
from cuq_lsp.kernel.stmt import Body
from cuq_lsp.kernel.walk import expressions, operands, statements

_SIZE_OF = {Geometry.THREAD_IDX: Geometry.BLOCK_DIM, Geometry.BLOCK_IDX: Geometry.GRID_DIM}


def axes_read(body: Body) -> set[Special]:
    """The size of each axis whose index or size the body reads."""
    read: set[Special] = set()
    pending: list[Expr] = [expr for stmt in statements(body) for expr in expressions(stmt)]
    while pending:
        expr = pending.pop()
        if isinstance(expr, Special):
            read.add(size_of(expr))
        elif expr == RANK:
            read.add(Special(Geometry.BLOCK_DIM, 0))
        elif not _rejects_axis(expr):
            pending += operands(expr)
    return read


def size_of(special: Special) -> Special:
    return Special(_SIZE_OF.get(special.geometry, special.geometry), special.axis)


def _rejects_axis(expr: Expr) -> bool:
    """`block.y == 1` is how a kernel makes sure that an axis is not in use."""
    match expr:
        case Binary(Op.EQ | Op.NE, Special(Geometry.BLOCK_DIM | Geometry.GRID_DIM, axis), Const(1)):
            return axis > 0
    return False
