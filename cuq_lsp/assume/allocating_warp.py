"""Each warp counts the tensor memory that it has allocated, so only one warp of a block may allocate."""

from dataclasses import replace

from cuq_lsp.assume.preconditions import Preconditions
from cuq_lsp.kernel.expr import RANK, Binary, Const, Op
from cuq_lsp.kernel.origin import Lowered, refusal
from cuq_lsp.kernel.program import MAX_BLOCK_THREADS, WARP_SIZE, Launch
from cuq_lsp.kernel.simplify.numbering import renumbered
from cuq_lsp.kernel.stmt import Body, If, Meet, Stmt
from cuq_lsp.kernel.uniformity import GroupUniformity, groups
from cuq_lsp.kernel.walk import rewrite, statements

_REASON = "tensor memory that more than one warp may allocate"


def with_one_allocating_warp(lowered: Lowered, preconditions: Preconditions) -> Lowered:
    """Unless only one can come to an allocation, all but the first that may are refused there."""
    kernel, origins = lowered.kernel, dict(lowered.origins)
    meets = (stmt.site for stmt in statements(kernel.body) if isinstance(stmt, Meet))
    sites = {site for site in meets if origins[site].ptx.startswith("tcgen05.alloc")}
    if not sites:
        return lowered
    is_fixed = all(preconditions.block)
    launch = Launch((1, 1, 1), preconditions.block if is_fixed else (MAX_BLOCK_THREADS, 1, 1), ())
    warps = (GroupUniformity(kernel, launch, ranks) for ranks in groups(launch, WARP_SIZE))
    coming = [number for number, warp in enumerate(warps) if any(map(warp.is_reached, sites))]
    if is_fixed and len(coming) <= 1:
        return lowered
    is_other = Binary(Op.NE, Binary(Op.DIV, RANK, Const(WARP_SIZE)), Const(min(coming, default=0)))

    def guarded(stmt: Stmt) -> Body:
        if isinstance(stmt, Meet) and stmt.site in sites:
            return If(stmt.site, is_other, (refusal(origins, stmt.site, _REASON),)), stmt
        return (stmt,)

    body = rewrite(kernel.body, guarded)
    return renumbered(replace(lowered, kernel=replace(kernel, body=body), origins=origins))
