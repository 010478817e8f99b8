"""Inline assembly that does more than its options tell the compiler."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import pairwise

from cuq_lsp.base.budget import Budget
from cuq_lsp.base.spans import Edit, Span
from cuq_lsp.checks.races.hazards.reordering import (
    Conflict,
    Suspect,
    accesses,
    conflicting_sites,
    find_conflict,
    orders_memory,
    with_twin_blocks,
    without_order,
)
from cuq_lsp.checks.races.hazards.stale_loads import stale_load_suspects
from cuq_lsp.kernel.origin import Attribute
from cuq_lsp.kernel.stmt import (
    Await,
    AwaitPrevious,
    ClusterArrive,
    ClusterWait,
    Drain,
    Fence,
    If,
    Load,
    Meet,
    MemoryStmt,
    Operate,
    ProxyFence,
    Signal,
    Stmt,
    Store,
    Update,
)
from cuq_lsp.kernel.walk import bodies, statements
from cuq_lsp.repair.cause import Cause
from cuq_lsp.repair.context import KernelContext
from cuq_lsp.repair.source.patch import Patch, fixes
from cuq_lsp.report.findings import Code, Fix, Related
from cuq_lsp.rust import Dialect

_HIDES_WRITES = Attribute.NOMEM | Attribute.READONLY
_HIDES_ORDER = _HIDES_WRITES | Attribute.NO_CLOBBER
_OPTIONS = re.compile(r",\s*options\s*\(([^)]*)\)")
_PROMISES = ("pure", "nomem", "readonly", "register_only", "may_diverge")


def assembly_suspects(context: KernelContext) -> Iterator[Suspect]:
    origins = context.lowered.origins
    movable = set()
    hidden: dict[Span, list[int]] = {}  # the copies of one statement go together
    for site, attributes in ((site, each.attributes) for site, each in origins.items() if each.attributes):
        stmt = context.statements[site]
        is_pure = Attribute.PURE in attributes
        if is_pure and isinstance(stmt, Load) and (Attribute.NOMEM in attributes or stmt.access.strong):
            movable.add(site)
        elif is_pure and (harm := _harm_of_purity(context, stmt, attributes)):
            cause = _cause(context, site, harm)
            yield Suspect(harm, partial(_always, cause))
        elif attributes & _HIDES_ORDER and (orders_memory(stmt) or _orders_asynchronously(context, stmt)):
            hidden.setdefault(context.span(site), []).append(site)
        elif attributes & (Attribute.NOMEM if isinstance(stmt, Load) else _HIDES_WRITES):
            yield from _hidden_access(context, stmt)
    for sites in hidden.values():
        doubt = "the compiler may move accesses across synchronisation in inline PTX"
        yield Suspect(doubt, partial(_crossed_synchronisation, context, sites))
    yield from stale_load_suspects(context, movable, "in pure inline PTX", partial(_moved_load, context))


def _orders_asynchronously(context: KernelContext, stmt: Stmt) -> bool:
    """Whether ordinary accesses rely on it. A barrier right after a wait keeps them behind that too."""
    if not isinstance(stmt, Operate) or not (ordinary := _ordinary_accesses(context)):
        return False
    match stmt.operation:
        case Drain(queue):
            waited_for = [each for each in accesses(context) if each.access.queue is queue]
            return bool(conflicting_sites(ordinary, waited_for)) and not _has_barrier_next(context, stmt)
        case Await() | ClusterWait() | AwaitPrevious():
            return not _has_barrier_next(context, stmt)
        case Signal(_, strong, None) | ClusterArrive(strong):
            return strong is not None and strong.order.releases
    return isinstance(stmt.operation, ProxyFence)


def _has_barrier_next(context: KernelContext, wait: Operate) -> bool:
    """One that the compiler knows to touch memory."""
    whole = context.lowered.kernel.body
    for body in (whole, *(inner for stmt in statements(whole) for inner in bodies(stmt))):
        for stmt, following in pairwise(body):
            if stmt is wait and isinstance(following, Meet | Fence) and orders_memory(following):
                return not context.lowered.origins[following.site].attributes & _HIDES_ORDER
    return False


def _harm_of_purity(context: KernelContext, stmt: Stmt, attributes: Attribute) -> str | None:
    if isinstance(stmt, Store | Update | Operate) or orders_memory(stmt):
        return "drop it, merge it with another or move it"
    if isinstance(stmt, Meet) and Attribute.CONVERGENT not in attributes:
        branches = (each for each in context.statements.values() if isinstance(each, If))
        if any(each.site > stmt.site and context.uniformity.varies(each.condition) for each in branches):
            return "move this warp operation into a branch that only some lanes take"
    return None


def _always(cause: Cause, _budget: Budget) -> Cause:
    return cause


def _moved_load(context: KernelContext, site: int, conflict: Conflict) -> Cause:
    return _cause(context, site, "move this load across barriers and stores, or reuse its value", conflict)


def _crossed_synchronisation(context: KernelContext, sites: list[int], budget: Budget) -> Cause | None:
    pairs = conflicting_sites(_ordinary_accesses(context), accesses(context))
    conflict = find_conflict(context, without_order(context.lowered.kernel, sites), pairs, budget)
    return (
        _cause(context, sites[0], "move accesses across this synchronisation", conflict) if conflict else None
    )


def _hidden_access(context: KernelContext, stmt: Stmt) -> Iterator[Suspect]:
    """It keeps its place among barriers and other assembly, but not among its thread's ordinary accesses."""
    if isinstance(stmt, MemoryStmt) and (pairs := conflicting_sites([stmt], _ordinary_accesses(context))):

        def demonstrate(budget: Budget) -> Cause | None:
            twinned = with_twin_blocks(context.lowered.kernel, stmt.access.buffer)
            conflict = find_conflict(context, twinned, pairs, budget, lambda a, b: a.thread == b.thread)
            harm = "reorder it with the thread's other accesses to the same data"
            return _cause(context, stmt.site, harm, conflict) if conflict else None

        name = context.lowered.buffer_origins[stmt.access.buffer].name
        yield Suspect(f"inline PTX accesses `{name}` without telling the compiler", demonstrate)


def _ordinary_accesses(context: KernelContext) -> list[MemoryStmt]:
    """The plain ones that the compiler makes itself, or may move as if it did."""
    plain = (
        (stmt, context.lowered.origins[stmt.site]) for stmt in accesses(context) if not stmt.access.strong
    )
    return [stmt for stmt, origin in plain if not origin.ptx or Attribute.PURE in origin.attributes]


def _cause(context: KernelContext, site: int, harm: str, conflict: Conflict | None = None) -> Cause:
    span = context.span(site)
    message = f"{_promise(context, site)}, so the compiler may {harm}"
    others = {context.span(event.site) for event in conflict.events} - {span} if conflict else ()
    related = tuple(Related(other, "this access depends on the order") for other in sorted(others))
    candidates = partial(_without_promises, context, span)
    return Cause(Code.COMPILER_HAZARD, span, message, None, candidates, related, spoils_proof=True)


def _promise(context: KernelContext, site: int) -> str:
    attributes = context.lowered.origins[site].attributes
    if Attribute.NO_CLOBBER in attributes:
        return 'this `ptx_asm!` has no `clobber("memory")`'
    if context.compiled.backend.dialect is Dialect.OXIDE:
        return "this `ptx_asm!` is marked `register_only`"
    names = [each.name for each in (Attribute.PURE, *_HIDES_WRITES) if each in attributes]
    return f"this `asm!` is marked `{', '.join(map(str, names)).lower()}`"


def _without_promises(context: KernelContext, span: Span) -> Iterator[Fix]:
    def rest(options: re.Match[str]) -> str:
        kept = [name for name in re.findall(r"\w+", options[1]) if name not in _PROMISES]
        return f", options({', '.join(kept)})" if kept else ""

    old = context.text(span)
    new = _OPTIONS.sub(rest, old)
    if context.compiled.backend.dialect is Dialect.OXIDE:
        new = re.sub(r"(,?\s*\))$", r', clobber("memory")\1', new)
    title = "Tell the compiler that it touches memory"
    return fixes([(title, Patch((Edit(span, new),)))] if new != old else [])
