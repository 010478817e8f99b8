"""Candidate barriers that separate two racing accesses, or an access from the flag that guards it."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice, permutations, takewhile
from math import prod

from cuq_lsp.assume.path_conditions import guarded_statements
from cuq_lsp.base.spans import Span
from cuq_lsp.kernel.expr import Binary, Const, Expr, Geometry, Op, Special
from cuq_lsp.kernel.program import WARP_SIZE
from cuq_lsp.kernel.stmt import Collective, If, Load, Loop, Meet, MemoryStmt
from cuq_lsp.kernel.uniformity import keeps_warps_whole
from cuq_lsp.kernel.walk import access_of, enclosing, subexpressions
from cuq_lsp.repair.branches import constructs
from cuq_lsp.repair.context import KernelContext
from cuq_lsp.repair.source.node import LOOPS, SyntaxNode
from cuq_lsp.repair.source.patch import Patch
from cuq_lsp.repair.source.snippets import SnippetWriter
from cuq_lsp.repair.source.splitting import ASSIGNMENTS, Line, arms_of, split
from cuq_lsp.search.witness import Act, Witness

_Gap = tuple[SyntaxNode, bool]  # a statement, and whether the barrier comes before it
_THREAD = Special(Geometry.THREAD_IDX, 0)
_MOST_WARP_BARRIERS = 2
_MOST_BLOCK_BARRIERS = 3


def barrier_insertions(context: KernelContext, witness: Witness) -> Iterator[tuple[str, Patch]]:
    first, second = (witness.events[position] for position in witness.culprits)
    if context.is_synthetic(first.site) or context.is_synthetic(second.site):
        return
    pairs = (
        [witness.culprits] if first.thread.block == second.thread.block else _around_flags(context, witness)
    )
    for pair in pairs:
        yield from _between(context, replace(witness, culprits=pair))


def _around_flags(context: KernelContext, witness: Witness) -> Iterator[tuple[int, int]]:
    """Where one thread sets or polls a flag for its whole block, a barrier must tie the others to it."""
    events = witness.events
    links = [
        (event.source, position)
        for position, event in enumerate(events)
        if event.source is not None
        and (access := access_of(context.statements[event.site]))
        and access.strong
    ]
    for sender, receiver in permutations(witness.culprits):
        blocks = events[sender].thread.block, events[receiver].thread.block
        passed = [link for link in links if tuple(events[at].thread.block for at in link) == blocks]
        for write, read in passed[-1:]:
            for pair in ((sender, write), (read, receiver)):
                if events[pair[0]].thread != events[pair[1]].thread and not _are_parted(witness, *pair):
                    yield pair


def _are_parted(witness: Witness, one: int, other: int) -> bool:
    """Whether the two threads of a block had come to different numbers of meetings."""

    def arrivals(position: int) -> int:
        thread = witness.events[position].thread
        return sum(event.act is Act.ARRIVE and event.thread == thread for event in witness.events[:position])

    return arrivals(one) < arrivals(other)


def _between(context: KernelContext, witness: Witness) -> Iterator[tuple[str, Patch]]:
    sites = [witness.events[position].site for position in witness.culprits]
    dividers = [branch for site in sites for branch in context.uniformity.dividers(site)]
    warps = {witness.events[position].thread.rank // WARP_SIZE for position in witness.culprits}
    if is_within_warp(context, witness) or (len(warps) == 1 and _is_indexed_by_warp(context, sites)):
        splitting = splitting_warps(context, dividers, witness)
        for patch in islice(
            barrier_patches(context, witness, splitting, SnippetWriter.warp_barrier), _MOST_WARP_BARRIERS
        ):
            yield "Insert warp barrier", patch
    for patch in islice(
        barrier_patches(context, witness, dividers, SnippetWriter.block_barrier), _MOST_BLOCK_BARRIERS
    ):
        yield "Insert block barrier", patch


def is_within_warp(context: KernelContext, witness: Witness) -> bool:
    """Whether the two threads share a warp, in code that seems to be written for warps."""
    first, second = (witness.events[position] for position in witness.culprits)
    if first.thread.rank // WARP_SIZE != second.thread.rank // WARP_SIZE:
        return False
    dividers = [context.uniformity.dividers(event.site) for event in (first, second)]
    return _works_by_warps(context) or all(
        splitting_warps(context, each, witness) != each for each in dividers
    )


def splitting_warps(context: KernelContext, dividers: list[If], witness: Witness) -> list[If]:
    """A branch of the source splits a warp if any of its unrolled copies does."""
    branches = [stmt for stmt in context.statements.values() if isinstance(stmt, If)]
    return [
        divider
        for divider in dividers
        if any(
            not keeps_warps_whole(copy.condition, witness.launch)
            for copy in branches
            if context.frames(copy.site) == context.frames(divider.site)
        )
    ]


def _works_by_warps(context: KernelContext) -> bool:
    sizes = {}
    for condition in context.lowered.kernel.requires:
        match condition:
            case Binary(Op.EQ, Special(Geometry.BLOCK_DIM, axis), Const(size)):
                sizes[axis] = size
    meets = [stmt for stmt in context.statements.values() if isinstance(stmt, Meet)]
    syncs_lanes = any(meet.mask is not None and meet.collective is Collective.SYNC for meet in meets)
    only_warps = bool(meets) and all(meet.mask is not None for meet in meets)
    return syncs_lanes or only_warps or (len(sizes) == 3 and prod(sizes.values()) <= WARP_SIZE)


def _is_indexed_by_warp(context: KernelContext, sites: list[int]) -> bool:
    """As scratch space for each warp is, or an exchange with the lane `t ^ 1`."""

    def keeps_to_warp(part: Expr) -> bool:
        match part:
            case Binary(Op.DIV | Op.MOD, number, Const(size)):
                return size == WARP_SIZE and _THREAD in subexpressions(number)
            case Binary(Op.XOR, number, Const(bits)):
                return 0 < bits < WARP_SIZE and _THREAD in subexpressions(number)
        return False

    accesses = (each.stmt for each in guarded_statements(context.lowered.kernel.body))
    offsets = [each.access.offset for each in accesses if isinstance(each, MemoryStmt) and each.site in sites]
    return any(keeps_to_warp(part) for offset in offsets for part in subexpressions(offset))


def _in_program_order(context: KernelContext, one: int, other: int) -> tuple[int, int]:
    """With a barrier between them in a loop, the later one in the text belongs to the earlier trip."""
    low, high = sorted((one, other))
    between = (context.statements.get(site) for site in range(low, high))
    is_parted = any(isinstance(stmt, Meet) and stmt.collective is Collective.SYNC for stmt in between)
    return (high, low) if _loops(context, low) & _loops(context, high) and is_parted else (low, high)


def barrier_patches(
    context: KernelContext, witness: Witness, dividers: list[If], barrier: Callable[[SnippetWriter], str]
) -> Iterator[Patch]:
    sites = _in_program_order(context, *(witness.events[position].site for position in witness.culprits))
    divided = [construct.span for branch in dividers for construct in constructs(context, branch)]
    chains = [statement_chain(context, site) for site in sites]
    earlier, later = (uniform_part(chain, divided) for chain in chains)
    if not earlier or not later:
        return
    spans_trips = _spans_trips(context, witness, sites)
    if earlier == later:
        if not spans_trips and sites[0] != sites[1] and isinstance(context.statements[sites[0]], Load):
            yield from _cuts(context, len(earlier), chains, barrier)
        if not any(statement.around(*LOOPS) for statement in earlier):
            return
    for statement, before in _gaps(earlier, later, spans_trips):
        writer = context.writer(statement)
        place = statement.preceded_by if before else statement.followed_by
        yield writer.patch(*place(barrier(writer)))


def _spans_trips(context: KernelContext, witness: Witness, sites: tuple[int, int]) -> bool:
    """Whether the accesses seem to belong to different trips of a loop, unrolled or not."""
    between = [
        site
        for site in range(sites[0], sites[1] + 1)
        if site in context.statements and access_of(context.statements[site])
    ]
    places = [(context.frames(site), type(context.statements[site])) for site in between]
    culprits = [(position, witness.events[position]) for position in witness.culprits]
    repeats = [
        sum((event.thread, event.site) == (own.thread, own.site) for event in witness.events[:position])
        for position, own in culprits
    ]
    is_staggered = len(set(repeats)) > 1 and _loops(context, sites[0]) == _loops(context, sites[1])
    return sites[0] > sites[1] or len(set(places)) < len(places) or is_staggered


def _loops(context: KernelContext, site: int) -> set[int]:
    return {stmt.site for stmt in enclosing(context.lowered.kernel.body, site) if isinstance(stmt, Loop)}


def _cuts(
    context: KernelContext,
    depth: int,
    chains: list[list[SyntaxNode]],
    barrier: Callable[[SnippetWriter], str],
) -> Iterator[Patch]:
    """Separates a read from a later write within one statement, or within one arm of a branch."""
    statement = chains[0][depth - 1]
    reading, writing = (chain[min(depth, len(chain) - 1)] for chain in chains)
    writer = context.writer(statement)

    def cutter(each: SyntaxNode) -> list[Line | None]:
        if each != writing:
            return [Line.of(each)]
        return _read_then_write(each) if each == reading else [None, Line.of(each)]

    if None not in cutter(writing):
        return
    branch = statement.children[0] if statement.kind == "expression_statement" else statement
    if writing.parent in arms_of(branch):
        if edit := split(branch, cutter, barrier(writer)):
            yield writer.patch(edit)
    elif writing == reading == statement:
        lines = (barrier(writer) if line is None else str(line) for line in cutter(statement))
        yield writer.patch(statement.replaced(statement.gap.join(lines)))


def _read_then_write(statement: SyntaxNode) -> list[Line | None]:
    assignment = statement.children[0] if statement.kind == "expression_statement" else statement
    value = assignment.field("right")
    if assignment.kind not in ASSIGNMENTS or value is None:
        return []
    name = statement.unused_name("loaded")
    return [Line(value.text, name), None, Line(f"{assignment.text.removesuffix(value.text)}{name};")]


def _gaps(earlier: list[SyntaxNode], later: list[SyntaxNode], spans_trips: bool) -> list[_Gap]:
    """Best first: where the paths to the two accesses part, or between trips, then nearer to either."""
    shared = len(list(takewhile(lambda pair: pair[0] == pair[1], zip(earlier, later, strict=False))))
    level = min(shared, len(earlier) - 1, len(later) - 1)
    start, end = earlier[level], later[level]
    gaps: list[_Gap] = [(end, True)] if start.span < end.span else []
    blocks = [each.parent for each in earlier[: level + 1] if each.parent]
    trips = [block for block in blocks if block.parent and block.parent.kind in LOOPS]
    if trips:
        gaps.insert(0 if spans_trips else len(gaps), (trips[-1].children[-1], False))
    gaps += [(statement, False) for statement in earlier[level:]]
    gaps += [(statement, True) for statement in later[level:]]
    return [
        (statement, before) for statement, before in dict.fromkeys(gaps) if before or not statement.is_value
    ]


def statement_chain(context: KernelContext, site: int) -> list[SyntaxNode]:
    """The statements that lead from the kernel's body to a site."""
    return [each for frame in context.frames(site) for each in context.node(frame).statements()][::-1]


def uniform_part(chain: list[SyntaxNode], divided: list[Span]) -> list[SyntaxNode]:
    """As far as all threads come along."""
    for depth, statement in enumerate(chain):
        inner = statement.children[0] if statement.kind == "expression_statement" else statement
        if any(span.contains(statement.span) and span != inner.span for span in divided):
            return chain[:depth]
        if inner.span in divided:
            return chain[: depth + 1]
    return chain
