"""A certificate as Coq text, for the checker in `coq/Proof/Sound.v`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from cuq_lsp.arith.terms import Term
from cuq_lsp.coq.terms import boolean, buffer, expression, listing, number, site
from cuq_lsp.prove.generator import LoopHint
from cuq_lsp.prove.refutation import Refutation, define_refutations
from cuq_lsp.prove.views import Outline, Plan, SteadyLoad, View
from cuq_lsp.prove.workbench import Workbench

MODULE = "Proof.Sound"


@dataclass(frozen=True)
class Certificate:
    definitions: str  # of `the_certificate` and `the_refutations`
    modules: tuple[str, ...] = (MODULE,)
    proof: str = (
        "apply (certified_safe the_kernel the_certificate the_refutations). vm_cast_no_check (eq_refl true)."
    )
    assumes_no_load_buffering: bool = False


def write_certificate(bench: Workbench, outline: Outline, refutations: Sequence[Refutation]) -> Certificate:
    """A view that serves several times is written once."""
    every_view = dict.fromkeys((outline.across_blocks, *outline.ordering.views, *outline.converging.views))
    views = {view: f"view_{index}" for index, view in enumerate(every_view)}
    plans = " ".join(_plan(bench, plan, views) for plan in (outline.ordering, outline.converging))
    territories = listing(f"({index}, {number(stretch)})" for index, stretch in outline.territories.items())
    lines = [
        *(f"Definition {name} := {_view(bench, view)}." for view, name in views.items()),
        f"Definition the_certificate := Certificate {views[outline.across_blocks]} {territories} {plans}.",
        define_refutations("the_refutations", refutations),
    ]
    return Certificate("\n".join(lines))


def _plan(bench: Workbench, plan: Plan, names: dict[View, str]) -> str:
    text = f"(Always {names[plan.views[-1]]})"
    for distinction, view in reversed(list(zip(plan.classes, plan.views, strict=False))):
        text = f"(Split {expression(bench.formulas.expression(distinction))} {names[view]} {text})"
    return text


def _view(bench: Workbench, view: View) -> str:
    ticks = listing(f"({site(at)}, {_terms(bench, saved)})" for at, saved in view.ticks.items())
    stable = listing(_steady_load(bench, steady) for steady in view.stable)
    exposed = _positives(at + 1 for at in view.exposed)
    hints = listing(loop_hint(bench, view.hints[loop.site]) for loop in bench.relevance.loops)
    return f"View {ticks} {_positives(view.slots)} {exposed} {stable} {_positives(view.followed)} {hints}"


def _steady_load(bench: Workbench, steady: SteadyLoad) -> str:
    access, reason = steady.load.access, "NeverWritten"
    if how := steady.broadcast:
        reason = (
            f"(Announced (Broadcast {number(how.cell)} {number(how.writer)} {site(how.gate)} {how.turn}))"
        )
    source = buffer(access.buffer, bench.kernel)
    return f"({site(steady.load.site)}, SteadyLoad {source} {access.width} {reason})"


def loop_hint(bench: Workbench, hint: LoopHint) -> str:
    invariants = _terms(bench, hint.invariants)
    looking_back = f"{boolean(hint.looks_back)} {_positives(hint.carried)}"
    return f"LoopHint {_positives(hint.changing)} {invariants} {looking_back}"


def _terms(bench: Workbench, terms: Iterable[Term]) -> str:
    return listing(map(expression, bench.formulas.expressions(terms)))


def _positives(numbers: Iterable[int]) -> str:
    return f"{listing(map(str, sorted(numbers)))}%positive"
