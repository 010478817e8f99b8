"""Shows that two lanes exchange data in no order, or gives the kernel whose proof rules that out.

Each access of an exchange is echoed in a shared buffer, in which every warp has bytes of its own. The
echoes race just if two lanes of one warp make the accesses with no barrier or fence between them.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from cuq_lsp.base.budget import Budget
from cuq_lsp.checks.races.hazards.reordering import Suspect
from cuq_lsp.checks.races.lockstep.exchanges import Exchange, exchanges
from cuq_lsp.checks.races.lockstep.warp_barriers import warp_barriers
from cuq_lsp.kernel.expr import RANK, ZERO, Binary, Const, Op, Var
from cuq_lsp.kernel.program import MAX_BLOCK_THREADS, WARP_SIZE, Buffer, Kernel, Space
from cuq_lsp.kernel.simplify import simplify
from cuq_lsp.kernel.stmt import Access, Assign, Load, Order, Scope, Stmt, Store, Strong
from cuq_lsp.kernel.walk import assigned, rewrite
from cuq_lsp.repair.cause import Cause
from cuq_lsp.repair.context import KernelContext
from cuq_lsp.report.findings import Code
from cuq_lsp.search.find import find_violation
from cuq_lsp.search.outcome import Effort, Found, Ignore
from cuq_lsp.search.outputs import depends_on_schedule
from cuq_lsp.search.witness import Act, Witness

_LINK = (
    "volatile accesses order nothing and the lanes of a warp do not run in lock-step, "
    "so the result depends on the schedule"
)
_WARPS = Const(MAX_BLOCK_THREADS // WARP_SIZE)
_WARP = Binary(Op.DIV, RANK, Const(WARP_SIZE))


@dataclass(frozen=True, kw_only=True)
class UnorderedLanes(Cause):
    witness: Witness  # of the real kernel
    sites: list[int]  # of the exchange


def lockstep_suspects(context: KernelContext, budget: Budget) -> Iterator[Suspect]:
    for exchange in exchanges(context):
        name = context.lowered.buffer_origins[exchange.buffer].name
        yield Suspect(
            f"lanes of a warp may exchange data through volatile accesses to `{name}` in no order",
            partial(_demonstrate, context, exchange),
            partial(_worst_case, context, exchange, budget),
        )


def _demonstrate(context: KernelContext, exchange: Exchange, budget: Budget) -> Cause | None:
    kernel, echoed = context.lowered.kernel, _with_echoes(context, exchange)
    race = find_violation(echoed, budget, effort=Effort.QUICK, ignore=Ignore(frozenset(context.statements)))
    if not isinstance(race, Found):
        return None
    witness = _without_echoes(context, race.witness)
    if not depends_on_schedule(kernel, exchange.buffer, witness.launch, budget):
        return None
    store = next(event for at in witness.culprits[::-1] if (event := witness.events[at]).act is Act.STORE)
    candidates = partial(warp_barriers, context, exchange, witness)
    return UnorderedLanes(
        Code.LOCKSTEP_ASSUMPTION,
        context.span(store.site),
        _LINK,
        None,
        candidates,
        spoils_proof=True,
        witness=witness,
        sites=exchange.sites,
    )


def _worst_case(context: KernelContext, exchange: Exchange, budget: Budget) -> Kernel:
    return simplify(replace(context.lowered, kernel=_with_echoes(context, exchange)), budget).kernel


def _with_echoes(context: KernelContext, exchange: Exchange) -> Kernel:
    kernel, sites, last_site = context.lowered.kernel, set(exchange.sites), max(context.statements)
    offset = max(assigned(kernel.body), default=0) + 1
    cell = Access(len(kernel.buffers), Var(offset), 1)
    written = cell if exchange.stores_conflict else replace(cell, strong=Strong(Order.RELAXED, Scope.SYS))

    def echoed(stmt: Stmt) -> tuple[Stmt, ...]:
        if not isinstance(stmt, Load | Store) or stmt.site not in sites:
            return (stmt,)
        site = last_site + stmt.site
        echo = Load(site, offset + 1, cell) if isinstance(stmt, Load) else Store(site, written, ZERO)
        return Assign(offset, Binary(Op.ADD, Binary(Op.MUL, stmt.access.offset, _WARPS), _WARP)), stmt, echo

    return replace(kernel, buffers=(*kernel.buffers, Buffer(Space.SHARED)), body=rewrite(kernel.body, echoed))


def _without_echoes(context: KernelContext, witness: Witness) -> Witness:
    """The culprits become the accesses that they echo."""
    events, last_site = witness.events, max(context.statements)
    kept = [at for at, event in enumerate(events) if event.site <= last_site]
    moved = {old: new for new, old in enumerate(kept)}
    first, second = sorted(
        moved[max(at for at in kept if at < echo and events[at].thread == events[echo].thread)]
        for echo in witness.culprits
    )
    real = (events[at] for at in kept)
    renumbered = (each if each.source is None else replace(each, source=moved[each.source]) for each in real)
    return replace(witness, events=tuple(renumbered), culprits=(first, second))
