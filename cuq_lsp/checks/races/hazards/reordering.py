"""Asks whether it matters that some accesses escape the order that barriers and fences give.

Both answers come from a copy of the kernel without that order. A race in the copy points to a launch,
which is then run on the real kernel. A proof about the copy shows that no harm is possible.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace

from cuq_lsp.base.budget import Budget
from cuq_lsp.kernel.expr import Binary, Const, Expr, Geometry, Op, Special
from cuq_lsp.kernel.program import Kernel, Launch, Space
from cuq_lsp.kernel.stmt import (
    Collective,
    Fence,
    Havoc,
    Load,
    Meet,
    MemoryStmt,
    Operate,
    Order,
    Scope,
    Stmt,
    Store,
    Strong,
)
from cuq_lsp.kernel.walk import access_of, by_site, map_expressions, rewrite, site_of, statements, substitute
from cuq_lsp.repair.cause import Cause
from cuq_lsp.repair.context import KernelContext
from cuq_lsp.search.find import find_violation
from cuq_lsp.search.outcome import Found, Ignore
from cuq_lsp.search.run import run
from cuq_lsp.search.witness import Act, Event, Violation, Witness

SitePair = tuple[int, int]

_BLOCK_Z, _GRID_Z = Special(Geometry.BLOCK_IDX, 2), Special(Geometry.GRID_DIM, 2)


@dataclass(frozen=True)
class Suspect:
    """Code that the compiler or the hardware may reorder."""

    doubt: str  # a clause for the verdict, if it is neither shown to do harm nor proved harmless
    demonstrate: Callable[[Budget], Cause | None]
    worst_case: Callable[[], Kernel] | None = None  # a kernel that is race-free only if it is harmless


@dataclass(frozen=True)
class Conflict:
    """Two accesses to the same bytes, at least one of them a write."""

    execution: Witness  # of the real kernel, with the two as its culprits
    weakened: Kernel
    race: Found  # between the same two sites of the weakened kernel

    @property
    def events(self) -> list[Event]:
        return [self.execution.events[position] for position in self.execution.culprits]


def orders_memory(stmt: Stmt) -> bool:
    if isinstance(stmt, Meet):
        return stmt.mask is None or stmt.collective is Collective.SYNC
    strong = (
        stmt.strong if isinstance(stmt, Fence) else access.strong if (access := access_of(stmt)) else None
    )
    return strong is not None and strong.order is not Order.RELAXED


def accesses(context: KernelContext) -> list[MemoryStmt]:
    return [stmt for stmt in context.statements.values() if isinstance(stmt, MemoryStmt)]


def conflicting_sites(some: Iterable[MemoryStmt], others: Collection[MemoryStmt]) -> set[SitePair]:
    return {
        (one.site, other.site)
        for one in some
        for other in others
        if one.access.buffer == other.access.buffer
        and not (isinstance(one, Load) and isinstance(other, Load))
    }


def without_order(kernel: Kernel, sites: Collection[int]) -> Kernel:
    """A barrier that also reduces then gives an arbitrary value."""

    def weaken(stmt: Stmt) -> Iterator[Stmt]:
        if site_of(stmt) not in sites or not (orders_memory(stmt) or isinstance(stmt, Operate)):
            yield stmt
        elif isinstance(stmt, MemoryStmt) and (strong := stmt.access.strong):
            yield _with_strength(stmt, Strong(Order.RELAXED, strong.scope))
        elif isinstance(stmt, Meet) and stmt.target is not None:
            yield Havoc(stmt.site, stmt.target, 32)

    return replace(kernel, body=rewrite(kernel.body, weaken))


def as_plain(kernel: Kernel, sites: Collection[int]) -> Kernel:
    """The loads at these sites are no longer atomic."""

    def weaken(stmt: Stmt) -> Iterator[Stmt]:
        yield _with_strength(stmt, None) if isinstance(stmt, Load) and stmt.site in sites else stmt

    return replace(kernel, body=rewrite(kernel.body, weaken))


def with_twin_blocks(kernel: Kernel, buffer: int) -> Kernel:
    """Each block runs twice on one copy of the buffer, so that a thread can race with its own twin."""
    halved: dict[Expr, Expr] = {each: Binary(Op.DIV, each, Const(2)) for each in (_BLOCK_Z, _GRID_Z)}

    def doubled(condition: Expr) -> Expr:
        match condition:
            case Binary(Op.EQ, size, Const(blocks)) if size == _GRID_Z:
                return Binary(Op.EQ, size, Const(2 * blocks))
        return substitute(condition, halved)

    is_even = Binary(Op.EQ, Binary(Op.MOD, _GRID_Z, Const(2)), Const(0))
    buffers = list(kernel.buffers)
    buffers[buffer] = replace(buffers[buffer], space=Space.GLOBAL)
    return replace(
        kernel,
        buffers=tuple(buffers),
        body=rewrite(
            kernel.body, lambda stmt: [map_expressions(stmt, lambda each: substitute(each, halved))]
        ),
        requires=(*map(doubled, kernel.requires), is_even),
    )


def racing_only_at(kernel: Kernel, sites: Collection[int]) -> Kernel:
    """Keeps the races of the plain accesses at these sites, and makes most others impossible."""
    every = [stmt for stmt in statements(kernel.body) if isinstance(stmt, MemoryStmt)]
    written = {stmt.access.buffer for stmt in every if not isinstance(stmt, Load)}
    plain = {stmt.access.buffer for stmt in every if not stmt.access.strong}
    watched = [stmt for stmt in every if stmt.site in sites]
    rivals = {other for _, other in conflicting_sites(watched, every)}

    def abstract(stmt: Stmt) -> Iterator[Stmt]:
        if (
            not isinstance(stmt, MemoryStmt)
            or stmt.site in sites
            or stmt.access.buffer not in written & plain
        ):
            yield stmt
        elif stmt.site in rivals:
            yield _with_strength(stmt, Strong(Order.RELAXED, Scope.SYS))
        elif not isinstance(stmt, Store):
            yield Havoc(stmt.site, stmt.target, 8 * stmt.access.width)

    return replace(kernel, body=rewrite(kernel.body, abstract))


def find_conflict(
    context: KernelContext,
    weakened: Kernel,
    pairs: Collection[SitePair],
    budget: Budget,
    counts: Callable[[Event, Event], bool] = lambda earlier, later: earlier.thread != later.thread,
) -> Conflict | None:
    """Between the sites of one of the pairs, in a run of the real kernel that has no violation of its own."""
    kernel = context.lowered.kernel
    has_twins = weakened.requires != kernel.requires

    def first_in(events: tuple[Event, ...], sites: list[int]) -> tuple[int, int] | None:
        overlaps = _overlaps(kernel, events, sites)
        at_sites = (pair for pair in overlaps if _sites(events, pair) == sites)
        return next(((a, b) for a, b in at_sites if counts(events[a], events[b])), None)

    def within_one_thread(events: tuple[Event, ...], race: tuple[int, int]) -> bool:
        own = (tuple(event for event in events if event.thread == events[at].thread) for at in race)
        return any(first_in(each, _sites(events, race)) for each in own)

    if not pairs:
        return None
    ignore, wanted = _all_but(weakened, pairs), within_one_thread if has_twins else None
    race = find_violation(weakened, budget, ignore=ignore, counts=wanted)
    if not isinstance(race, Found):
        return None
    launch = _without_twins(race.witness.launch) if has_twins else race.witness.launch
    real = run(kernel, launch)
    pair = None if real.witness else first_in(real.events, _sites(race.witness.events, race.witness.culprits))
    if pair is None:
        return None
    return Conflict(Witness(Violation.RACE, launch, real.events[: pair[1] + 1], pair), weakened, race)


def _sites(events: tuple[Event, ...], positions: tuple[int, int]) -> list[int]:
    return sorted(events[position].site for position in positions)


def _with_strength(stmt: MemoryStmt, strong: Strong | None) -> MemoryStmt:
    return replace(stmt, access=replace(stmt.access, strong=strong))


def _without_twins(launch: Launch) -> Launch:
    return replace(launch, grid=(*launch.grid[:2], launch.grid[2] // 2))


def _all_but(kernel: Kernel, pairs: Collection[SitePair]) -> Ignore:
    involved = {site for pair in pairs for site in pair}
    others = {(a, b) for a in involved for b in involved if (a, b) not in pairs and (b, a) not in pairs}
    return Ignore(frozenset(by_site(kernel.body).keys() - involved), frozenset(others))


def _overlaps(kernel: Kernel, events: tuple[Event, ...], sites: Collection[int]) -> Iterator[tuple[int, int]]:
    """The positions of accesses at these sites that share a byte, where one of the two writes."""
    stmts = by_site(kernel.body)
    reads: dict[object, list[int]] = defaultdict(list)
    writes: dict[object, list[int]] = defaultdict(list)
    for position, event in enumerate(events):
        if event.site in sites and (access := access_of(stmts[event.site])):
            is_shared = kernel.buffers[access.buffer].space is Space.SHARED
            for offset in range(event.offset, event.offset + access.width):
                byte = access.buffer, event.thread.block if is_shared else None, offset
                rivals = writes[byte] if event.act is Act.LOAD else writes[byte] + reads[byte]
                yield from ((earlier, position) for earlier in rivals)
                (reads if event.act is Act.LOAD else writes)[byte].append(position)
