"""The model's named and cluster barriers count threads, and the hardware's count warps.

Trusted: the two agree if the lanes of a warp come together, and `races` is not proved where that matters
and cannot be shown.
"""

from cuq_lsp.assume.preconditions import Preconditions
from cuq_lsp.kernel.expr import Const
from cuq_lsp.kernel.origin import Lowered
from cuq_lsp.kernel.program import WARP_SIZE, Launch
from cuq_lsp.kernel.stmt import ClusterArrive, ClusterWait, Operate, Signal
from cuq_lsp.kernel.uniformity import GroupUniformity, Uniformity, groups
from cuq_lsp.kernel.walk import statements


def split_barrier(lowered: Lowered, preconditions: Preconditions) -> int | None:
    """The site of a barrier that needs whole warps, and that only some lanes of one may come to."""
    kernel = lowered.kernel
    x, y, z = preconditions.block
    needing = _needing_whole_warps(lowered, x * y * z)
    if not needing:
        return None
    suspects = _split(needing, Uniformity(kernel, returns_divide=True))
    if suspects and x * y * z:
        launch = Launch((1, 1, 1), (x, y, z), ())
        warps = (GroupUniformity(kernel, launch, ranks) for ranks in groups(launch, WARP_SIZE))
        suspects = [each for warp in warps for each in _split(suspects, warp)]
    return min((each.site for each in suspects), default=None)


def _split(barriers: list[Operate], among: Uniformity) -> list[Operate]:
    reached = (each for each in barriers if among.is_reached(each.site))
    return [each for each in reached if among.dividers(each.site) or any(map(among.varies, each.operands))]


def _needing_whole_warps(lowered: Lowered, threads: int) -> list[Operate]:
    """Where all threads count, only `.aligned` does. Lanes that miss the cluster's last one have exited."""
    operations = [stmt for stmt in statements(lowered.kernel.body) if isinstance(stmt, Operate)]
    last = {type(each.operation): each for each in operations}

    def needs(stmt: Operate) -> bool:
        opcode, *qualifiers = lowered.origins[stmt.site].ptx.split(".")
        is_aligned = opcode != "barrier" or "aligned" in qualifiers
        match stmt.operation:
            case Signal(None):
                return is_aligned or stmt.operands[2] != Const(threads)
            case ClusterArrive() | ClusterWait():
                return is_aligned and stmt is not last[type(stmt.operation)]
        return False

    return list(filter(needs, operations))
