"""Where a barrier might separate two racing accesses of one block."""

from collections.abc import Iterator
from itertools import takewhile
from math import prod

from cuq_lsp.base.spans import Span
from cuq_lsp.kernel.expr import Binary, Const, Geometry, Op, Special
from cuq_lsp.kernel.program import WARP_SIZE
from cuq_lsp.kernel.stmt import Collective, If, Loop, Meet
from cuq_lsp.kernel.walk import enclosing
from cuq_lsp.repair.scene import Scene
from cuq_lsp.repair.source.patch import Patch
from cuq_lsp.repair.source.piece import BRANCHES, LOOPS, Piece
from cuq_lsp.repair.uniformity import keeps_warps_whole
from cuq_lsp.search.witness import Witness

_Gap = tuple[Piece, bool]  # a statement, and whether the barrier comes before it
_MOST_GAPS = 4


def barrier_insertions(scene: Scene, witness: Witness) -> Iterator[tuple[str, Patch]]:
    first, second = (witness.events[position] for position in witness.culprits)
    if (
        first.thread.block != second.thread.block
        or scene.is_made_up(first.site)
        or scene.is_made_up(second.site)
    ):
        return
    sites = _in_program_order(scene, first.site, second.site)
    dividers = [branch for site in sites for branch in scene.uniformity.dividers(site)]
    if is_within_warp(scene, witness):
        splitting = _splitting_warps(scene, dividers, witness)
        for statement, before in _gaps(scene, sites, splitting)[: _MOST_GAPS // 2]:
            writer = scene.writer(statement)
            place = statement.preceded_by if before else statement.followed_by
            yield "Insert warp barrier", writer.patch(*place(writer.warp_barrier()))
    for statement, before in _gaps(scene, sites, dividers)[:_MOST_GAPS]:
        writer = scene.writer(statement)
        place = statement.preceded_by if before else statement.followed_by
        yield "Insert block barrier", writer.patch(*place(writer.block_barrier()))


def is_within_warp(scene: Scene, witness: Witness) -> bool:
    """Whether the two threads share a warp, in code that seems to be written for warps."""
    first, second = (witness.events[position] for position in witness.culprits)
    if first.thread.rank // WARP_SIZE != second.thread.rank // WARP_SIZE:
        return False
    dividers = [scene.uniformity.dividers(event.site) for event in (first, second)]
    return _works_by_warps(scene) or all(_splitting_warps(scene, each, witness) != each for each in dividers)


def _splitting_warps(scene: Scene, dividers: list[If], witness: Witness) -> list[If]:
    """A branch of the source splits a warp if any of its unrolled copies does."""
    branches = [stmt for stmt in scene.statements.values() if isinstance(stmt, If)]
    return [
        divider
        for divider in dividers
        if any(
            not keeps_warps_whole(copy.condition, witness.launch)
            for copy in branches
            if scene.frames(copy.site) == scene.frames(divider.site)
        )
    ]


def constructs(scene: Scene, branch: If) -> list[Piece]:
    """The `if`, `match` or loop whose head makes this choice, in each function that leads to it."""
    found = []
    for frame in scene.frames(branch.site):
        piece = scene.piece(frame)
        construct = piece.around(*BRANCHES, *LOOPS)
        statement = next(iter(piece.statements()), None)
        if construct and statement and statement.span.contains(construct.span):
            found.append(construct)
    return found


def _works_by_warps(scene: Scene) -> bool:
    sizes = {}
    for condition in scene.lowered.kernel.requires:
        match condition:
            case Binary(Op.EQ, Special(Geometry.BLOCK_DIM, axis), Const(size)):
                sizes[axis] = size
    meets = [stmt for stmt in scene.statements.values() if isinstance(stmt, Meet)]
    syncs_lanes = any(meet.mask is not None and meet.collective is Collective.SYNC for meet in meets)
    only_warps = bool(meets) and all(meet.mask is not None for meet in meets)
    return syncs_lanes or only_warps or (len(sizes) == 3 and prod(sizes.values()) <= WARP_SIZE)


def _in_program_order(scene: Scene, one: int, other: int) -> tuple[int, int]:
    """With a barrier between them in a loop, the later one in the text belongs to the earlier trip."""
    low, high = sorted((one, other))
    body = scene.lowered.kernel.body
    loops = [{stmt.site for stmt in enclosing(body, site) if isinstance(stmt, Loop)} for site in (low, high)]
    between = (scene.statements.get(site) for site in range(low, high))
    is_parted = any(isinstance(stmt, Meet) and stmt.collective is Collective.SYNC for stmt in between)
    return (high, low) if loops[0] & loops[1] and is_parted else (low, high)


def _gaps(scene: Scene, sites: tuple[int, int], dividers: list[If]) -> list[_Gap]:
    """Best first: where the ways to the two accesses part, then nearer to either."""
    divided = [construct.span for branch in dividers for construct in constructs(scene, branch)]
    earlier, later = (_uniform_chain(scene, site, divided) for site in sites)
    if not earlier or not later:
        return []
    shared = len(list(takewhile(lambda pair: pair[0] == pair[1], zip(earlier, later, strict=False))))
    level = min(shared, len(earlier) - 1, len(later) - 1)
    start, end = earlier[level], later[level]
    gaps: list[_Gap] = [(end, True)] if start.span < end.span else []
    if start.span > end.span and start.parent:
        gaps.append((start.parent.children[-1], False))
    gaps += [(statement, False) for statement in earlier[level:]]
    gaps += [(statement, True) for statement in later[level:]]
    return [
        (statement, before) for statement, before in dict.fromkeys(gaps) if before or not statement.is_value
    ]


def _uniform_chain(scene: Scene, site: int, divided: list[Span]) -> list[Piece]:
    """The statements that lead from the kernel's body to a site, as far as all threads come along."""
    chain = [each for frame in scene.frames(site) for each in scene.piece(frame).statements()][::-1]
    for depth, statement in enumerate(chain):
        inner = statement.children[0] if statement.kind == "expression_statement" else statement
        if any(span.contains(statement.span) and span != inner.span for span in divided):
            return chain[:depth]
        if inner.span in divided:
            return chain[: depth + 1]
    return chain
