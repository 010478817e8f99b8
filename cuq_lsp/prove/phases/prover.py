"""Infers an outline, computes its goals and refutes each of them."""

from collections.abc import Callable, Collection, Iterable
from itertools import islice

from cuq_lsp.base.budget import Budget
from cuq_lsp.coq.certificate import Certificate, Convergence
from cuq_lsp.coq.data import Node
from cuq_lsp.kernel.program import Kernel
from cuq_lsp.kernel.walk import unsupported
from cuq_lsp.prove.arith.decide import Model, Undecided
from cuq_lsp.prove.outcome import NoProof, SolverOnly
from cuq_lsp.prove.phases.certificate import outline_data, plan_data
from cuq_lsp.prove.phases.context import ProofContext
from cuq_lsp.prove.phases.failure import explain
from cuq_lsp.prove.phases.obligations import DeferredPair, Goal
from cuq_lsp.prove.phases.planning import infer_convergence, infer_outline
from cuq_lsp.prove.phases.views import Outline
from cuq_lsp.search.outcome import Hint

_MOST_GOALS = 6000
_MOST_GOALS_FOR_A_HINT = 300
_PairTest = Callable[[DeferredPair], bool]


def prove_by_phases(
    context: ProofContext, may_defer: _PairTest, is_deferred: _PairTest = lambda _: False, eager: bool = False
) -> Certificate | SolverOnly | NoProof:
    """Leaves to another argument those accesses that are deferred, or may be and are not shown apart.

    If there are any, the certificate is one for `certified_but_deferred`. With `eager`, a pair is
    offered before the search for a model, which is slow and of no use if the pair is deferred.
    """
    if gaps := unsupported(context.kernel.body):
        return NoProof("this construct is not modelled", gaps[0].site)
    try:
        outline = infer_outline(context)
        own = (
            goal
            for goal in context.goals(outline)
            if not (goal.access_pair and is_deferred(goal.access_pair))
        )
        goals = list(islice(own, _MOST_GOALS + 1))
        if len(goals) > _MOST_GOALS:
            return NoProof("there are too many pairs of accesses to compare", hints=_hints(context, outline))
        return _refute_all(context, outline, goals, may_defer, is_deferred, eager)
    except RecursionError:
        return NoProof("the kernel is nested too deeply")


def are_apart(kernel: Kernel, sites: Collection[int], budget: Budget) -> bool:
    """Whether the accesses at these sites cannot race with each other, on the solver's word."""
    proof = prove_by_phases(
        ProofContext(kernel, budget), lambda _: False, lambda pair: not {*pair[:2]}.issubset(sites)
    )
    return not isinstance(proof, NoProof)


def _hints(context: ProofContext, outline: Outline) -> tuple[Hint, ...]:
    """The search cannot try every branch of so large a kernel, so it is told of one that may race."""
    obligations = context.obligations(outline.across_blocks, context.pairs.in_one_block, outline)
    for goal in islice(obligations.with_itself(), _MOST_GOALS_FOR_A_HINT):
        if isinstance(verdict := context.solver.refute(goal), Model):
            return explain(context, goal, verdict).hints
    return ()


def _refute_all(
    context: ProofContext,
    outline: Outline,
    goals: list[Goal],
    may_defer: _PairTest,
    is_deferred: _PairTest,
    eager: bool,
) -> Certificate | SolverOnly | NoProof:
    deferred: set[DeferredPair] = set()
    refuted: list[tuple[Goal, Node]] = []
    unchecked = None

    def is_needed(goal: Goal) -> bool:
        pair = goal.access_pair
        return pair is None or not (pair in deferred or is_deferred(pair))

    def defers(goal: Goal) -> bool:
        if not goal.access_pair or not may_defer(goal.access_pair):
            return False
        first, second, one_block = goal.access_pair
        deferred.update({goal.access_pair, (second, first, one_block)})
        return True

    for goal in filter(is_needed, goals):
        context.budget.check()
        found = _quickly_apart(context, goal) if eager else None
        if eager and not found and defers(goal):
            continue
        verdict = found or context.solver.refute(goal)
        if isinstance(verdict, Node):
            refuted.append((goal, verdict))
        elif isinstance(verdict, Undecided) and verdict.solver_refutes:
            unchecked = SolverOnly(verdict.reason)
        elif eager or not defers(goal):
            return explain(context, goal, verdict)
    # Coq makes no goal for a deferred pair, not even one that could be refuted.
    needed = [refutation for goal, refutation in refuted if is_needed(goal)]
    converging = len(needed) - sum(1 for _ in context.convergence_goals(outline.converging))
    convergence = Convergence(plan_data(context, outline.converging), tuple(needed[converging:]))
    return unchecked or Certificate(outline_data(context, outline), tuple(needed), convergence=convergence)


def _quickly_apart(context: ProofContext, goal: Goal) -> Node | None:
    """To this prover the result of an atomic or a vote is any value, so such offsets get only a brief try."""
    if not goal.access_pair:
        return None
    hopeful = context.relevance.placed_by_others.isdisjoint(goal.access_pair[:2])
    return (
        context.solver.refute_without_model(goal)
        if hopeful or context.solver.is_plainly_refuted(goal)
        else None
    )


def prove_convergence(context: ProofContext) -> Convergence | SolverOnly | NoProof:
    """That there is no divergence, whether or not there are races."""
    plan = infer_convergence(context)
    refutations = refute_each(context, context.convergence_goals(plan))
    return (
        Convergence(plan_data(context, plan), tuple(refutations))
        if isinstance(refutations, list)
        else refutations
    )


def refute_each(context: ProofContext, goals: Iterable[Goal]) -> list[Node] | SolverOnly | NoProof:
    refutations, unchecked = [], None
    for goal in goals:
        context.budget.check()
        verdict = context.solver.refute(goal)
        if isinstance(verdict, Node):
            refutations.append(verdict)
        elif isinstance(verdict, Undecided) and verdict.solver_refutes:
            unchecked = SolverOnly(verdict.reason)
        else:
            return explain(context, goal, verdict)
    return unchecked or refutations
