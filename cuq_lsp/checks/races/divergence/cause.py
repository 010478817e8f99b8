"""Blames the barrier that only some threads reach, and moves it out of its branch."""

from collections.abc import Iterator

from cuq_lsp.base.spans import Span
from cuq_lsp.kernel.stmt import is_aligned
from cuq_lsp.repair.branches import constructs
from cuq_lsp.repair.cause import Cause
from cuq_lsp.repair.context import KernelContext
from cuq_lsp.repair.source.node import LOOPS, SyntaxNode
from cuq_lsp.repair.source.patch import Patch, fixes
from cuq_lsp.repair.source.splitting import ASSIGNMENTS, Line, arms_of, split
from cuq_lsp.report.findings import Code, Related
from cuq_lsp.search.witness import Witness


def divergence_cause(context: KernelContext, witness: Witness) -> Cause:
    sites = [witness.events[position].site for position in witness.culprits]
    matrix = [site for site in sites if is_aligned(context.statements[site])]
    if len(set(witness.culprits)) == 1:
        link = "it needs all 32 lanes" if matrix else "only the lanes that a mask names may use it"
        return Cause(Code.BARRIER_DIVERGENCE, _place(context, sites[0]), link, None, lambda: iter(()))
    dividers = {site: context.uniformity.dividers(site) for site in sites}
    own = {
        site: [each for each in dividers[site] if not all(each in d for d in dividers.values())]
        for site in sites
    }
    site = min(sites, key=lambda site: (not own[site], not dividers[site], site not in matrix, site))
    around = [
        construct for branch in own[site] or dividers[site] for construct in constructs(context, branch)
    ]
    if not around:
        link = "it needs all 32 lanes" if site in matrix else "neither can go on"
        return Cause(Code.BARRIER_DIVERGENCE, _place(context, site), link, None, lambda: iter(()))
    inside = [(each, frame) for each in around for frame in context.frames(site) if each.span.contains(frame)]
    construct, span = inside[0] if inside else (around[0], _place(context, site))
    head = construct.field("condition") or construct.field("value") or construct
    if construct.kind in LOOPS:
        link, remark = "the threads go round this loop different numbers of times", "they leave the loop here"
    else:
        link, remark = "only some threads take the branch that leads to it", "the threads part here"
    may_move = inside and site not in matrix
    moves = _moves(construct, context.node(span), span == context.span(site)) if may_move else iter(())
    found = list(fixes(("Move barrier out of the branch", patch) for patch in moves))
    return Cause(Code.BARRIER_DIVERGENCE, span, link, None, found.__iter__, (Related(head.span, remark),))


def _place(context: KernelContext, site: int) -> Span:
    """Matrix instructions live in one-line helpers, so their place is the call in the kernel."""
    frames = context.frames(site)
    return frames[-1] if frames and is_aligned(context.statements[site]) else context.span(site)


def _moves(branch: SyntaxNode, barrier: SyntaxNode, is_direct: bool) -> Iterator[Patch]:
    arms = arms_of(branch)
    call = next((each for each in barrier.statements() if each.parent in arms), None)
    if call and _is_only_barrier(call, is_direct):
        text = call.text if call.text.endswith(";") else f"{call.text};"
        if edit := split(branch, lambda each: [None if each.text == call.text else Line.of(each)], text):
            yield Patch((edit,))


def _is_only_barrier(statement: SyntaxNode, is_direct: bool) -> bool:
    """A helper that takes arguments does more than wait, and must stay where it is."""
    calls = statement.within("call_expression", "macro_invocation")
    has_value = statement.kind == "let_declaration" or statement.within(*ASSIGNMENTS, "if_expression", *LOOPS)
    return len(calls) == 1 and not has_value and (is_direct or calls[0].text.endswith("()"))
