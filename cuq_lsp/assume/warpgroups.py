"""Shows that the four warps of a warpgroup run `wgmma` and `setmaxnreg` together. Coq judges only one warp.

Trusted: where it cannot, an `Unsupported` follows the instruction.
"""

from dataclasses import replace

from cuq_lsp.assume.preconditions import Preconditions
from cuq_lsp.kernel.expr import BLOCK, Binary, Const, Op
from cuq_lsp.kernel.origin import Lowered, refusal
from cuq_lsp.kernel.program import (
    MAX_BLOCK_THREADS,
    WARPGROUP_SIZE,
    Launch,
)
from cuq_lsp.kernel.simplify.numbering import renumbered
from cuq_lsp.kernel.stmt import (
    Body,
    Meet,
    Stmt,
    is_aligned,
)
from cuq_lsp.kernel.uniformity import GroupUniformity, groups
from cuq_lsp.kernel.walk import rewrite, statements

_APART = "a warpgroup's instruction that some warps of it may not run"
_UNSTATED = "a warpgroup's instruction in a block whose size is not stated"
_DIFFERENT_TILES = "the threads of a warpgroup may give `wgmma` different descriptors"
_WHOLE = Binary(Op.EQ, Binary(Op.MOD, BLOCK[0], Const(WARPGROUP_SIZE)), Const(0))


def warpgroup_sites(lowered: Lowered) -> set[int]:
    meets = (stmt for stmt in statements(lowered.kernel.body) if isinstance(stmt, Meet) and is_aligned(stmt))
    return {meet.site for meet in meets if lowered.origins[meet.site].ptx.startswith(("wgmma", "setmaxnreg"))}


def with_whole_warpgroups(lowered: Lowered, preconditions: Preconditions) -> Lowered:
    sites = warpgroup_sites(lowered)
    if not sites:
        return lowered
    x, y, z = preconditions.block
    doubtful, reason, doubt = sites, _UNSTATED, lowered.doubt
    if x * y * z or (_WHOLE in preconditions.requires and y == z == 1):
        launch = Launch((1, 1, 1), (x or MAX_BLOCK_THREADS, y, z), ())
        meets = [
            each for each in statements(lowered.kernel.body) if isinstance(each, Meet) and each.site in sites
        ]
        doubtful, reason = set(), _APART
        for ranks in groups(launch, WARPGROUP_SIZE):
            group = GroupUniformity(lowered.kernel, launch, ranks)
            doubtful.update(
                filter(group.is_reached if len(ranks) < WARPGROUP_SIZE else group.dividers, sites)
            )
            if any(group.is_reached(each.site) and group.varies(each.offer) for each in meets):
                doubt = _DIFFERENT_TILES
    origins = dict(lowered.origins)

    def judged(stmt: Stmt) -> Body:
        if not isinstance(stmt, Meet) or stmt.site not in sites:
            return (stmt,)
        plain = replace(stmt, offer=Const(0))
        return (plain, refusal(origins, stmt.site, reason)) if stmt.site in doubtful else (plain,)

    kernel = replace(lowered.kernel, body=rewrite(lowered.kernel.body, judged))
    return renumbered(replace(lowered, kernel=kernel, origins=origins, doubt=doubt))
