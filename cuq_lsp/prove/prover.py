"""Looks for a proof that a kernel has no race and no barrier divergence in any launch that it allows."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice

from cuq_lsp.arith.decide import Undecided
from cuq_lsp.base.budget import Budget
from cuq_lsp.coq.certificate import Certificate
from cuq_lsp.coq.data import Node
from cuq_lsp.kernel.program import Kernel
from cuq_lsp.kernel.walk import unsupported
from cuq_lsp.prove.certificate import outline_data
from cuq_lsp.prove.failure import NoProof, explain
from cuq_lsp.prove.obligations import Excuse, Goal
from cuq_lsp.prove.planning import infer_outline
from cuq_lsp.prove.views import Outline
from cuq_lsp.prove.workbench import Workbench

_MOST_GOALS = 6000


@dataclass(frozen=True)
class SolverOnly:
    """z3 refuted every goal, but for one of them there is no evidence that Coq could check."""

    reason: str


def prove(kernel: Kernel, budget: Budget) -> Certificate | SolverOnly | NoProof:
    return prove_except(Workbench(kernel, budget), lambda _: False)[0]


def prove_except(
    bench: Workbench, may_excuse: Callable[[Excuse], bool]
) -> tuple[Certificate | SolverOnly | NoProof, set[Excuse]]:
    """Leaves to another argument those accesses that may be excused and are not shown apart.

    If there are any, the certificate is one for `certified_but_excused`.
    """
    if gaps := unsupported(bench.kernel.body):
        return NoProof("this construct is not modelled", gaps[0].site), set()
    try:
        outline = infer_outline(bench)
        goals = list(islice(bench.goals(outline), _MOST_GOALS + 1))
        if len(goals) > _MOST_GOALS:
            return NoProof("there are too many pairs of accesses to compare"), set()
        return _refute_all(bench, outline, goals, may_excuse)
    except RecursionError:
        return NoProof("the kernel is nested too deeply"), set()


def _refute_all(
    bench: Workbench, outline: Outline, goals: list[Goal], may_excuse: Callable[[Excuse], bool]
) -> tuple[Certificate | SolverOnly | NoProof, set[Excuse]]:
    excused: set[Excuse] = set()
    refuted: list[tuple[Goal, Node]] = []
    unchecked = None
    for goal in (goal for goal in goals if goal.excuse not in excused):
        bench.budget.check()
        verdict = bench.solver.refute(goal)
        if isinstance(verdict, Node):
            refuted.append((goal, verdict))
        elif isinstance(verdict, Undecided) and verdict.solver_refutes:
            unchecked = SolverOnly(verdict.reason)
        elif goal.excuse and may_excuse(goal.excuse):
            first, second, one_block = goal.excuse
            excused |= {goal.excuse, (second, first, one_block)}
        else:
            return explain(bench, goal, verdict), excused
    # Coq makes no goal for an excused pair, not even one that could be refuted.
    needed = [refutation for goal, refutation in refuted if goal.excuse not in excused]
    return unchecked or Certificate(outline_data(bench, outline), tuple(needed)), excused
