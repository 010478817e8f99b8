"""Loads that nothing orders, not even their own thread: they are safe only on data that nobody writes."""

from collections.abc import Callable, Collection, Iterator
from functools import partial

from cuq_lsp.base.budget import Budget
from cuq_lsp.checks.races.hazards.reordering import (
    Conflict,
    Suspect,
    accesses,
    as_plain,
    conflicting_sites,
    find_conflict,
    racing_only_at,
    with_twin_blocks,
    without_order,
)
from cuq_lsp.kernel.program import Kernel
from cuq_lsp.kernel.stmt import Load, Loop
from cuq_lsp.kernel.walk import enclosing
from cuq_lsp.repair.cause import Cause
from cuq_lsp.repair.context import KernelContext
from cuq_lsp.search.witness import Act

Blame = Callable[[int, Conflict], Cause]  # given the site of the load


def stale_load_suspects(
    context: KernelContext, sites: Collection[int], manner: str, blame: Blame
) -> Iterator[Suspect]:
    """One for each buffer that is read at these sites and written anywhere, or by the previous grid."""
    loads = [stmt for stmt in accesses(context) if isinstance(stmt, Load) and stmt.site in sites]
    written = {stmt.access.buffer for stmt in accesses(context) if not isinstance(stmt, Load)}
    for buffer in sorted({load.access.buffer for load in loads}):
        own = [load for load in loads if load.access.buffer == buffer]
        name = context.lowered.buffer_origins[buffer].name
        if buffer in written:
            yield Suspect(
                f"the kernel may write a part of `{name}` that it reads {manner}",
                partial(_demonstrate, context, own, blame),
                partial(_worst_case, context, own),
            )
        if context.lowered.kernel.buffers[buffer].unready:
            doubt = f"a read of `{name}` {manner} may move above the wait for the previous grid"
            yield Suspect(doubt, lambda _: None)


def _demonstrate(context: KernelContext, loads: list[Load], blame: Blame, budget: Budget) -> Cause | None:
    """A thread that reads a cell and only then writes it is given no proof, but no alarm either."""
    unordered, pairs = _unordered(context, loads), conflicting_sites(loads, accesses(context))
    conflict = find_conflict(context, unordered, pairs, budget)
    if conflict is None:
        body = context.lowered.kernel.body
        in_loops = {
            each.site for each in loads if any(isinstance(s, Loop) for s in enclosing(body, each.site))
        }
        rereads = {(load, write) for load, write in pairs if write < load or load in in_loops}
        twinned = with_twin_blocks(unordered, loads[0].access.buffer)
        conflict = find_conflict(context, twinned, rereads, budget, lambda _, later: later.act is Act.LOAD)
    if conflict is None:
        return None
    return blame(next(event.site for event in conflict.events if event.act is Act.LOAD), conflict)


def _worst_case(context: KernelContext, loads: list[Load]) -> Kernel:
    abstracted = racing_only_at(_unordered(context, loads), {load.site for load in loads})
    return with_twin_blocks(abstracted, loads[0].access.buffer)


def _unordered(context: KernelContext, loads: list[Load]) -> Kernel:
    return as_plain(without_order(context.lowered.kernel, context.statements), {load.site for load in loads})
