"""Plain data that threads pass to each other through a `&` or `&mut` parameter of a kernel or helper.

Stock rustc marks such a parameter `noalias`. For as long as the function runs, LLVM then keeps loads
across barriers and drops stores.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import partial

from cuq_lsp.base.budget import Budget
from cuq_lsp.checks.races.hazards.reordering import (
    Suspect,
    accesses,
    conflicting_sites,
    find_conflict,
    orders_memory,
    racing_only_at,
    without_order,
)
from cuq_lsp.kernel.origin import Borrow
from cuq_lsp.kernel.program import Space
from cuq_lsp.kernel.stmt import (
    AwaitPrevious,
    ClusterArrive,
    ClusterWait,
    Drain,
    GateOperation,
    MemoryStmt,
    Operate,
)
from cuq_lsp.repair.cause import Cause
from cuq_lsp.repair.context import KernelContext
from cuq_lsp.repair.source.node import SyntaxNode
from cuq_lsp.repair.source.patch import Patch, fixes
from cuq_lsp.report.findings import Code, Fix, Related
from cuq_lsp.rust import Dialect

_HARM = "rustc assumes that a reference is not changed from elsewhere, and may reuse a load or drop a store"
_REMARKS = "one thread accesses it here", "and another thread here"


def reference_suspects(context: KernelContext) -> Iterator[Suspect]:
    if context.compiled.backend.dialect is not Dialect.STOCK or context.source.plain:
        return
    origins = context.lowered.origins
    through: dict[tuple[int, Borrow | None], list[MemoryStmt]] = defaultdict(list)  # None for the kernel's
    for stmt in accesses(context):
        buffer = stmt.access.buffer
        holders: list[Borrow | None] = [each for each in origins[stmt.site].through if each.buffer == buffer]
        if not stmt.access.strong:
            for holder in [None] if context.lowered.buffer_origins[buffer].assumed_exclusive else holders:
                through[buffer, holder].append(stmt)
    ordering = [site for site, stmt in context.statements.items() if orders_memory(stmt)]
    for (buffer, borrow), stmts in through.items():
        sites = (*ordering, *_asynchronous_ordering(context, buffer, stmts))
        crossed = {site for site in sites if borrow is None or borrow in origins[site].borrows}
        operations = (context.statements[site] for site in crossed)
        follows_grid = any(isinstance(s, Operate) and s.operation == AwaitPrevious() for s in operations)
        if follows_grid or (crossed and conflicting_sites(stmts, accesses(context))):
            yield _suspect(context, buffer, borrow, stmts, crossed)


def _asynchronous_ordering(context: KernelContext, buffer: int, stmts: list[MemoryStmt]) -> list[int]:
    """The gates and waits that those of these accesses which the compiler makes itself may rely on."""
    described = context.lowered.kernel.buffers[buffer]
    if described.space is Space.LOCAL or all(context.lowered.origins[each.site].ptx for each in stmts):
        return []
    queues = {each.access.queue for each in accesses(context) if each.access.buffer == buffer}

    def matters(stmt: Operate) -> bool:
        match stmt.operation:
            case Drain(queue):
                return queue in queues
            case AwaitPrevious():
                return described.unready
        return isinstance(stmt.operation, GateOperation | ClusterArrive | ClusterWait)

    return [site for site, stmt in context.statements.items() if isinstance(stmt, Operate) and matters(stmt)]


def _suspect(
    context: KernelContext,
    buffer: int,
    borrow: Borrow | None,
    stmts: list[MemoryStmt],
    crossed: Collection[int],
) -> Suspect:
    unordered, origin = without_order(context.lowered.kernel, crossed), context.lowered.buffer_origins[buffer]
    if borrow:
        what = f"the reference to `{origin.name}` that `{borrow.function}` takes"
        span = next(filter(context.is_editable, borrow.calls), context.source.name_span)
    else:
        what = f"the reference `{origin.name}`"
        parameter = next((each for each in context.source.parameters if each.name == origin.name), None)
        span = parameter.span if parameter else origin.span or context.source.name_span

    def demonstrate(budget: Budget) -> Cause | None:
        conflict = find_conflict(context, unordered, conflicting_sites(stmts, accesses(context)), budget)
        if conflict is None:
            return None
        related = tuple(map(Related, (context.span(event.site) for event in conflict.events), _REMARKS))
        message = f"threads pass data to each other through {what}, but {_HARM}"
        candidates = partial(_as_raw_pointer, context.node(span))
        return Cause(Code.COMPILER_HAZARD, span, message, None, candidates, related, spoils_proof=True)

    worst_case = partial(racing_only_at, unordered, {stmt.site for stmt in stmts})
    return Suspect(f"threads may share data through {what}", demonstrate, worst_case)


def _as_raw_pointer(parameter: SyntaxNode) -> Iterator[Fix]:
    """A slice would lose its length, so only a reference to one value is changed."""
    name, kind, function = (
        parameter.field("pattern"),
        parameter.field("type"),
        parameter.around("function_item"),
    )
    body, pointee = function and function.field("body"), kind and kind.field("type")
    if not (name and kind and body and pointee) or (
        pointee.kind == "array_type" and not pointee.field("length")
    ):
        return iter(())
    edits = [kind.replaced(f"*mut {pointee.text}")]
    for use in body.within("identifier"):
        if (
            use.text == name.text
            and use.parent
            and use.parent.kind in ("field_expression", "index_expression")
        ):
            edits.append(use.replaced(f"(*{use.text})"))
    return fixes([("Use a raw pointer", Patch(tuple(edits)))])
