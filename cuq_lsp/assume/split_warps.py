"""The model's named and cluster barriers count threads, and the hardware's count warps.

Trusted: the two agree if the lanes of a warp come together, and `races` is not proved where that matters
and cannot be shown.
"""

from cuq_lsp.assume.preconditions import Preconditions
from cuq_lsp.kernel.expr import Const
from cuq_lsp.kernel.origin import Lowered
from cuq_lsp.kernel.program import WARP_SIZE, Launch
from cuq_lsp.kernel.stmt import (
    Block,
    Body,
    ClusterArrive,
    ClusterWait,
    Exit,
    If,
    Loop,
    Meet,
    MemoryStmt,
    Operate,
    Signal,
)
from cuq_lsp.kernel.uniformity import GroupUniformity, Uniformity, groups
from cuq_lsp.kernel.walk import bodies, enclosing, never_ends, statements

_END = Exit(-1)  # of a body, reached without a jump


def split_barrier(lowered: Lowered, preconditions: Preconditions) -> int | None:
    """The site of a barrier that needs whole warps, and that only some lanes of one may come to."""
    kernel = lowered.kernel
    x, y, z = preconditions.block
    needing = _needing_whole_warps(lowered, x * y * z)
    if not needing:
        return None
    suspects = _split(needing, Uniformity(kernel, returns_divide=True), kernel.body)
    if suspects and x * y * z:
        launch = Launch((1, 1, 1), (x, y, z), ())
        warps = (GroupUniformity(kernel, launch, ranks) for ranks in groups(launch, WARP_SIZE))
        suspects = [each for warp in warps for each in _split(suspects, warp, kernel.body)]
    return min((each.site for each in suspects), default=None)


def _split(barriers: list[Operate], among: Uniformity, body: Body) -> list[Operate]:
    """The cluster's barrier does not wait for lanes that have exited."""

    def is_split(barrier: Operate) -> bool:
        dividers = among.dividers(barrier.site)
        if isinstance(barrier.operation, Signal):
            return bool(dividers) or any(map(among.varies, barrier.operands))
        return not all(_lets_lanes_exit(each, body) for each in dividers)

    return [each for each in barriers if among.is_reached(each.site) and is_split(each)]


def _lets_lanes_exit(branch: If, body: Body) -> bool:
    """Whether those that take one of its arms do nothing more."""
    return any(_ends_idly(body, branch, arm) is not None for arm in bodies(branch))


def _ends_idly(body: Body, branch: If, arm: Body) -> set[Exit] | None:
    """The ways by which a thread that takes the arm leaves the body. None if it may act on the way."""
    at, stmt = next((at, each) for at, each in enumerate(body) if enclosing((each,), branch.site))
    if stmt is branch:
        ends = _ways_out(arm)
    else:
        ends = _ends_idly(next(each for each in bodies(stmt) if enclosing(each, branch.site)), branch, arm)
    if ends is None or (isinstance(stmt, Loop) and _END in ends):
        return None
    if _END in ends or (isinstance(stmt, Block) and Exit(stmt.label) in ends):
        rest = _ways_out(body[at + 1 :])
        return None if rest is None else ends - {_END} | rest
    return ends


def _ways_out(body: Body) -> set[Exit] | None:
    if any(isinstance(each, MemoryStmt | Meet | Operate) for each in statements(body)):
        return None
    exits = {each for each in statements(body) if isinstance(each, Exit)}
    return exits if never_ends(body) else exits | {_END}


def _needing_whole_warps(lowered: Lowered, threads: int) -> list[Operate]:
    """Where all threads count, only `.aligned` does."""
    operations = [stmt for stmt in statements(lowered.kernel.body) if isinstance(stmt, Operate)]

    def needs(stmt: Operate) -> bool:
        opcode, *qualifiers = lowered.origins[stmt.site].ptx.split(".")
        is_aligned = opcode != "barrier" or "aligned" in qualifiers
        match stmt.operation:
            case Signal(None):
                return is_aligned or stmt.operands[2] != Const(threads)
            case ClusterArrive() | ClusterWait():
                return is_aligned
        return False

    return list(filter(needs, operations))
