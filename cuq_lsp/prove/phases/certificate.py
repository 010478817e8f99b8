"""Writes a certificate's outline, which is all of it but the arithmetic, as data for Coq."""

from collections.abc import Iterable, Mapping

from cuq_lsp.coq.data import Data, Node, boolean, node, pair, positive
from cuq_lsp.coq.terms import arrangement, buffer, expression, site
from cuq_lsp.prove.arith.terms import Term
from cuq_lsp.prove.phases.context import ProofContext
from cuq_lsp.prove.phases.generator import LoopHint
from cuq_lsp.prove.phases.views import Family, Outline, Plan, UniformLoad, View


def outline_data(context: ProofContext, outline: Outline) -> Node:
    return node(
        "Obligations.Certificate",
        view_data(context, outline.across_blocks),
        tuple(pair(*entry) for entry in outline.thread_regions.items()),
        tuple(pair(*entry) for entry in outline.block_regions.items()),
        tuple(_family(context, family) for family in outline.families),
        plan_data(context, outline.ordering),
        plan_data(context, outline.converging),
    )


def loop_hints(context: ProofContext, hints: Mapping[int, LoopHint]) -> Data:
    return tuple(_loop_hint(context, hints[loop.site]) for loop in context.relevance.loops)


def positives(numbers: Iterable[int]) -> Data:
    return tuple(map(positive, sorted(numbers)))


def plan_data(context: ProofContext, plan: Plan) -> Node:
    data = node("Obligations.Always", view_data(context, plan.views[-1]))
    for distinction, view in reversed(list(zip(plan.classes, plan.views, strict=False))):
        test = expression(context.formulas.expression(distinction))
        data = node("Obligations.Split", test, view_data(context, view), data)
    return data


def view_data(context: ProofContext, view: View) -> Node:
    return node(
        "Obligations.View",
        tuple(pair(site(at), terms_data(context, saved)) for at, saved in view.boundaries.items()),
        positives(view.slots),
        tuple(map(site, sorted(view.exposed))),
        tuple(
            pair(site(uniform.load.site), _uniform_load(context, uniform)) for uniform in view.uniform_loads
        ),
        positives(view.followed),
        loop_hints(context, view.hints),
        tuple(map(arrangement, view.arrangements)),
    )


def _family(context: ProofContext, family: Family) -> Node:
    members = tuple(pair(site(at), terms_data(context, digits)) for at, digits in family.members.items())
    placings = tuple(map(boolean, family.placings))
    return node("Obligations.Family", members, terms_data(context, family.shape), family.widest, placings)


def _uniform_load(context: ProofContext, uniform: UniformLoad) -> Node:
    access, reason = uniform.load.access, node("Obligations.NeverWritten")
    if how := uniform.broadcast:
        broadcast = node("Obligations.Broadcast", how.cell, how.writer, site(how.gate), how.turn)
        reason = node("Obligations.Announced", broadcast)
    return node("Obligations.UniformLoad", buffer(access.buffer, context.kernel), access.width, reason)


def _loop_hint(context: ProofContext, hint: LoopHint) -> Node:
    return node(
        "Generator.LoopHint",
        positives(hint.changing),
        terms_data(context, hint.invariants),
        boolean(hint.looks_back),
        positives(hint.carried),
    )


def terms_data(context: ProofContext, terms: Iterable[Term]) -> tuple[Node, ...]:
    return tuple(map(expression, context.formulas.expressions(terms)))
