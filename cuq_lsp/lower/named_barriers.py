"""A block barrier is named barrier 0, so the two clash where a kernel gives that number a count."""

from collections.abc import Iterator

from cuq_lsp.kernel.expr import ZERO, Binary, Op
from cuq_lsp.kernel.stmt import Body, Collective, If, Meet, Operate, Signal, Stmt, Unsupported
from cuq_lsp.kernel.walk import rewrite, statements
from cuq_lsp.lower.output.emitter import Emitter
from cuq_lsp.lower.ptx.gates import BLOCK_THREADS, IS_RAGGED, NAMED_ARRIVAL, NAMED_WAIT, RAGGED

_CLASH = "a named barrier whose number may be 0, which is that of the block barrier"


def with_one_barrier_zero(out: Emitter, body: Body) -> Body:
    """If a number is 0 for certain, the block barriers become named ones."""
    numbers = [stmt.operands[1] for stmt in statements(body) if isinstance(stmt, Operate) and _is_named(stmt)]
    meets = [stmt for stmt in statements(body) if isinstance(stmt, Meet) and stmt.mask is None]
    are_named = ZERO in numbers and all(meet.collective is Collective.SYNC for meet in meets)

    def refused_if(site: int, condition: Binary, reason: str) -> If:
        return If(out.site_beside(site, "branch"), condition, (Unsupported(out.site_beside(site, reason)),))

    def judged(stmt: Stmt) -> Iterator[Stmt]:
        if are_named and isinstance(stmt, Meet) and stmt.mask is None:
            yield refused_if(stmt.site, IS_RAGGED, RAGGED)
            yield Operate(stmt.site, NAMED_ARRIVAL, (ZERO, ZERO, BLOCK_THREADS, ZERO))
            yield Operate(out.site_beside(stmt.site, "block barrier"), NAMED_WAIT, (ZERO,) * 4)
            return
        if not are_named and isinstance(stmt, Operate) and _is_named(stmt):
            yield refused_if(stmt.site, Binary(Op.EQ, stmt.operands[1], ZERO), _CLASH)
        yield stmt

    return rewrite(body, judged) if numbers and meets else body


def _is_named(stmt: Operate) -> bool:
    return isinstance(stmt.operation, Signal) and stmt.operation.buffer is None
