"""A certificate's outline as data for `coq/Proof/Obligations.v`."""

from collections.abc import Iterable, Mapping

from cuq_lsp.arith.terms import Term
from cuq_lsp.coq.data import Data, Node, boolean, node, pair, positive
from cuq_lsp.coq.terms import buffer, expression, site
from cuq_lsp.prove.generator import LoopHint
from cuq_lsp.prove.views import Outline, Plan, SteadyLoad, View
from cuq_lsp.prove.workbench import Workbench


def outline_data(bench: Workbench, outline: Outline) -> Node:
    return node(
        "Obligations.Certificate",
        _view(bench, outline.across_blocks),
        tuple(pair(*entry) for entry in outline.territories.items()),
        _plan(bench, outline.ordering),
        _plan(bench, outline.converging),
    )


def loop_hints(bench: Workbench, hints: Mapping[int, LoopHint]) -> Data:
    return tuple(_loop_hint(bench, hints[loop.site]) for loop in bench.relevance.loops)


def positives(numbers: Iterable[int]) -> Data:
    return tuple(map(positive, sorted(numbers)))


def _plan(bench: Workbench, plan: Plan) -> Node:
    data = node("Obligations.Always", _view(bench, plan.views[-1]))
    for distinction, view in reversed(list(zip(plan.classes, plan.views, strict=False))):
        test = expression(bench.formulas.expression(distinction))
        data = node("Obligations.Split", test, _view(bench, view), data)
    return data


def _view(bench: Workbench, view: View) -> Node:
    return node(
        "Obligations.View",
        tuple(pair(site(at), _terms(bench, saved)) for at, saved in view.ticks.items()),
        positives(view.slots),
        tuple(map(site, sorted(view.exposed))),
        tuple(pair(site(steady.load.site), _steady_load(bench, steady)) for steady in view.stable),
        positives(view.followed),
        loop_hints(bench, view.hints),
    )


def _steady_load(bench: Workbench, steady: SteadyLoad) -> Node:
    access, reason = steady.load.access, node("Obligations.NeverWritten")
    if how := steady.broadcast:
        broadcast = node("Obligations.Broadcast", how.cell, how.writer, site(how.gate), how.turn)
        reason = node("Obligations.Announced", broadcast)
    return node("Obligations.SteadyLoad", buffer(access.buffer, bench.kernel), access.width, reason)


def _loop_hint(bench: Workbench, hint: LoopHint) -> Node:
    return node(
        "Generator.LoopHint",
        positives(hint.changing),
        _terms(bench, hint.invariants),
        boolean(hint.looks_back),
        positives(hint.carried),
    )


def _terms(bench: Workbench, terms: Iterable[Term]) -> Data:
    return tuple(map(expression, bench.formulas.expressions(terms)))
