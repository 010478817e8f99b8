"""The guarantees that an atomic or fence may lack, and the kernel rewritten to have them."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator
from dataclasses import dataclass, replace
from enum import IntEnum
from itertools import count

from cuq_lsp.kernel.expr import ZERO, Const
from cuq_lsp.kernel.program import Kernel
from cuq_lsp.kernel.stmt import (
    Await,
    ClusterArrive,
    Fence,
    Load,
    MemoryStmt,
    Operate,
    Order,
    Scope,
    Signal,
    Stmt,
    Store,
    Strong,
)
from cuq_lsp.kernel.walk import access_of, rewrite, site_of
from cuq_lsp.repair.context import KernelContext


class Guarantee(IntEnum):
    """From the smallest change to the largest."""

    SCOPE = 0
    RELEASE = 1
    ACQUIRE = 2
    TOTAL_ORDER = 3  # a `fence.sc`: in place of a fence, or before an access


@dataclass(frozen=True, order=True)
class AtomicCall:
    """The statements made for one call in the source: its copies, and the fences that the backend adds."""

    site: int  # the first access, or else the first fence
    sites: frozenset[int]


@dataclass(frozen=True, order=True)
class Need:
    lack: Guarantee
    operation: AtomicCall


def strength(stmt: Stmt) -> Strong | None:
    """Of an operation on a gate, only where its source could ask for another."""
    if isinstance(stmt, Operate):
        match stmt.operation:
            case Signal(int(), strong, None) if stmt.operands[2] not in (ZERO, Const(-1)):
                return strong
            case Await(int(), strong) | ClusterArrive(strong):
                return strong
    access = access_of(stmt)
    return stmt.strong if isinstance(stmt, Fence) else access.strong if access and not access.queue else None


def operations(context: KernelContext) -> dict[int, AtomicCall]:
    """By site, for the atomics and fences that the user's own code asks for."""
    groups: dict[Hashable, list[int]] = defaultdict(list)
    for site, stmt in context.statements.items():
        if strength(stmt) and not context.is_synthetic(site) and (frames := context.frames(site)):
            origin = context.lowered.origins[site]
            groups[frames, origin.orderings, origin.ptx if origin.frames[0] == frames[0] else ""].append(site)
    found = {}
    for sites in groups.values():
        main = min(sites, key=lambda site: (isinstance(context.statements[site], Fence), site))
        found.update(dict.fromkeys(sites, AtomicCall(main, frozenset(sites))))
    return found


def strengthened(kernel: Kernel, needs: Collection[Need], first_free_site: int) -> Kernel:
    lacks: dict[int | None, set[Guarantee]] = defaultdict(set)
    for need in needs:
        for site in need.operation.sites:
            lacks[site].add(need.lack)
    sites = count(first_free_site)

    def change(stmt: Stmt) -> Iterator[Stmt]:
        wanted, old = lacks.get(site_of(stmt)), strength(stmt)
        if not wanted or old is None:
            yield stmt
        elif isinstance(stmt, Fence):
            strong = _stronger(old, wanted)
            yield Fence(
                stmt.site, replace(strong, order=Order.SC) if Guarantee.TOTAL_ORDER in wanted else strong
            )
        elif isinstance(stmt, Operate) and isinstance(stmt.operation, Signal | Await | ClusterArrive):
            yield replace(stmt, operation=replace(stmt.operation, strong=_stronger(old, wanted)))
        elif isinstance(stmt, MemoryStmt):
            if Guarantee.TOTAL_ORDER in wanted:
                yield Fence(next(sites), Strong(Order.SC, Scope.GPU))
            yield replace(
                stmt, access=replace(stmt.access, strong=_stronger(old, wanted - _impossible(stmt)))
            )

    return replace(kernel, body=rewrite(kernel.body, change))


def _impossible(stmt: MemoryStmt) -> set[Guarantee]:
    if isinstance(stmt, Load):
        return {Guarantee.RELEASE}
    return {Guarantee.ACQUIRE} if isinstance(stmt, Store) or stmt.reduction else set()


def _stronger(old: Strong, wanted: set[Guarantee]) -> Strong:
    scope = max(old.scope, Scope.GPU) if Guarantee.SCOPE in wanted else old.scope
    acquires, releases = (
        old.order.acquires or Guarantee.ACQUIRE in wanted,
        old.order.releases or Guarantee.RELEASE in wanted,
    )
    if old.order is Order.SC or not (acquires or releases):
        return Strong(old.order, scope)
    return Strong(
        Order.ACQ_REL if acquires and releases else Order.ACQUIRE if acquires else Order.RELEASE, scope
    )
