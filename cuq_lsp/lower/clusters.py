"""Gives a lowered kernel the memory that a cluster shares, and judges its uses of cluster scope."""

from collections.abc import Iterator
from dataclasses import replace

from cuq_lsp.kernel.expr import LINEAR_BLOCK, ZERO, Binary, Const, Expr, Op, rank_in_cluster
from cuq_lsp.kernel.origin import MBARRIER_WORD
from cuq_lsp.kernel.program import MAX_THREADS, Buffer, Space
from cuq_lsp.kernel.stmt import Access, Assume, Because, Body, Fence, If, Load, MemoryStmt, Stmt, Unsupported
from cuq_lsp.kernel.walk import access_of, rewrite, statements
from cuq_lsp.lower.output.emitter import Emitter
from cuq_lsp.lower.ptx.clusters import rank_and_offset

BEYOND_CLUSTER = "a use of a block beyond its cluster"
_LARGEST_SHARE = 1 << 18  # bytes; more shared memory than any block has
_WIDEST_ALIGNMENT = 1 << 10


def distribute(out: Emitter, body: Body, cluster: int) -> Body:
    """The data of a shared buffer that peers reach moves to the buffer that stood for its mapped addresses.

    That becomes global. The shared buffer keeps its mbarriers, and a read whose value goes nowhere for each
    access, by which `bounds` judges the offset within one block.
    """
    accessed = {access.buffer for access in map(access_of, statements(body)) if access}
    moved = {own: mapped for mapped, own in out.mapped.items() if mapped in accessed}
    for mapped in out.mapped.keys() - accessed:
        out.buffers[mapped] = Buffer(Space.SHARED, 0)
    for own, mapped in moved.items():
        size = out.buffers[own].size or _LARGEST_SHARE
        share = size + -size % min(out.buffer_origins[own].alignment or 16, _WIDEST_ALIGNMENT)
        out.buffers[mapped] = Buffer(Space.GLOBAL, share * MAX_THREADS, share=share)
        out.buffer_origins[mapped] = replace(out.buffer_origins[own], address=None)
        out.unspecified_bytes = "it uses the shared memory of other blocks"

    def moving(stmt: Stmt) -> Iterator[Stmt]:
        if not isinstance(stmt, MemoryStmt) or out.origin(stmt.site).operation == MBARRIER_WORD:
            yield stmt
            return
        access = stmt.access
        own = out.mapped.get(access.buffer, access.buffer)
        if own not in moved:
            yield stmt
            return
        block, offset = LINEAR_BLOCK, access.offset
        if own != access.buffer:
            rank, offset = rank_and_offset(offset)
            block = Binary(Op.ADD, block, Binary(Op.SUB, rank, rank_in_cluster(cluster)))
        share = out.buffers[moved[own]].share or 0
        inside = _within(offset, (out.buffers[own].size or share) - access.width)
        yield Assume(out.site_beside(stmt.site, "bounds of an access"), inside, Because.BOUNDS)
        checked = Access(own, offset, access.width, alignment=access.alignment)
        yield Load(out.site_beside(stmt.site, out.origin(stmt.site).operation), out.register(), checked)
        place = Binary(Op.ADD, Binary(Op.MUL, block, Const(share)), offset)
        yield replace(stmt, access=replace(access, buffer=moved[own], offset=place, alignment=1))
        if own != access.buffer:  # after the access, so that `races` still sees that
            yield beyond_cluster(out.site_beside(stmt.site, BEYOND_CLUSTER), rank, cluster)

    return rewrite(body, moving) if moved else body


def beyond_cluster(site: int, rank: Expr, cluster: int) -> If:
    """Stops a thread that names such a block, for `bounds` to report."""
    return If(site, _within(rank, cluster - 1), (), (Assume(site, ZERO, Because.BOUNDS),))


def with_exact_scopes(out: Emitter, body: Body) -> Body:
    """Cluster scope was lowered as the GPU's. Through shared memory alone, no other cluster can tell."""

    def is_global_atomic(stmt: Stmt) -> bool:
        access = access_of(stmt)
        buffer = out.buffers[access.buffer] if access and access.strong else None
        return buffer is not None and buffer.space is Space.GLOBAL and not buffer.share

    def judged(stmt: Stmt) -> Iterator[Stmt]:
        if isinstance(stmt, Fence) or (isinstance(stmt, MemoryStmt) and is_global_atomic(stmt)):
            reason = "cluster scope in a kernel with atomics on global memory"
            if "cluster" in out.ptx_of(stmt.site).split("."):
                yield Unsupported(out.site_beside(stmt.site, reason))
        yield stmt

    return rewrite(body, judged) if any(map(is_global_atomic, statements(body))) else body


def _within(offset: Expr, last: int) -> Expr:
    return Binary(Op.BOTH, Binary(Op.LE, ZERO, offset), Binary(Op.LE, offset, Const(last)))
