"""Strengthens or widens an arrival or a wait, at an mbarrier or at the cluster's barrier."""

import re
from collections.abc import Iterator, Set

from cuq_lsp.base.spans import Edit
from cuq_lsp.checks.races.ordering.alternatives import Alternatives, TitledPatch
from cuq_lsp.checks.races.ordering.fences import fence_insertions
from cuq_lsp.checks.races.ordering.guarantees import AtomicCall, Guarantee
from cuq_lsp.checks.races.ordering.qualifiers import is_inline_ptx, mnemonics, qualifier_span, qualifier_spans
from cuq_lsp.kernel.stmt import Await, Operate
from cuq_lsp.repair.context import KernelContext
from cuq_lsp.repair.source.patch import Patch, renamed
from cuq_lsp.search.witness import Witness

_RELAXED = re.compile(r"[.\"](relaxed)\b")
_BLOCK_SCOPE = re.compile(r"(?<![\w:])(cta)\b")
_BEFORE_QUALIFIERS = re.compile(r"mbarrier\.\w+(\.(parity|expect_tx|noComplete))?")
# cuda-oxide's functions, each with its sibling that releases, or that has cluster scope.
_RELEASING = {
    "barrier_cluster_arrive_relaxed": "barrier_cluster_arrive",
    "barrier_cluster_arrive_relaxed_aligned": "barrier_cluster_arrive_aligned",
    "mbarrier_arrive_expect_tx_cluster": "mbarrier_arrive_expect_tx",
}
_WIDER = {"mbarrier_try_wait_parity": "mbarrier_try_wait_parity_cluster"}


def strengthen_gate(
    context: KernelContext, witness: Witness, operation: AtomicCall, lacks: Set[Guarantee]
) -> Alternatives:
    site, order = operation.site, _order(context, operation.site)
    lack = "release what came before it" if order == "release" else "acquire what the other side released"
    link = f"the {context.lowered.origins[site].operation} is relaxed, and does not {lack}"
    title, fences = f"Strengthen to {order.title()}", fence_insertions(context, witness, operation, lacks)
    if not is_inline_ptx(context, site):
        return Alternatives(
            context.span(site), link, [*_renamings(context, site, _RELEASING, title), *fences]
        )
    edits = tuple(Edit(span, order) for span in qualifier_spans(context, site, _RELAXED))
    return Alternatives(
        qualifier_span(context, site, _RELAXED), link, [(title, Patch(edits))] * bool(edits) + [*fences]
    )


def widen_gate(context: KernelContext, operation: AtomicCall) -> Alternatives:
    site, title = operation.site, "Widen to cluster scope"
    origin = context.lowered.origins[site]
    link = f"the {origin.operation} has block scope, and does not reach threads of other blocks"
    if not is_inline_ptx(context, site):
        return Alternatives(context.span(site), link, list(_renamings(context, site, _WIDER, title)))
    edits = [Edit(span, "cluster") for span in qualifier_spans(context, site, _BLOCK_SCOPE)]
    if not edits:  # PTX wants an ordering and a scope together
        order = _order(context, site)
        bare = re.sub(rf"\.{order}\b", "", origin.ptx)
        widened = _BEFORE_QUALIFIERS.sub(rf"\g<0>.{order}.cluster", bare)
        edits = [Edit(span, widened) for span in mnemonics(context, site)]
    patches = [(title, Patch(tuple(edits)))] if edits else []
    return Alternatives(qualifier_span(context, site, _BLOCK_SCOPE), link, patches)


def _order(context: KernelContext, site: int) -> str:
    stmt = context.statements[site]
    return "acquire" if isinstance(stmt, Operate) and isinstance(stmt.operation, Await) else "release"


def _renamings(
    context: KernelContext, site: int, siblings: dict[str, str], title: str
) -> Iterator[TitledPatch]:
    call = context.node(context.span(site)).around("call_expression")
    function = call and call.field("function")
    if function and (sibling := siblings.get(function.text.rpartition("::")[2])):
        yield title, renamed(function, sibling)
