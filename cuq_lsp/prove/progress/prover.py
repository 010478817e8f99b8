"""Puts together a proof that no thread waits for ever. Mirrors `coq/Progress/Ending.v`."""

from collections.abc import Callable, Sequence
from itertools import chain

from cuq_lsp.base.budget import Budget
from cuq_lsp.coq.certificate import Certificate, Convergence, ProgressProof, WaitProof
from cuq_lsp.coq.data import Node, node, pair
from cuq_lsp.coq.terms import expression, site
from cuq_lsp.kernel.asynchrony import gate_waits
from cuq_lsp.kernel.program import Kernel
from cuq_lsp.kernel.residency import Residency
from cuq_lsp.kernel.walk import unsupported
from cuq_lsp.prove.arith.terms import Term
from cuq_lsp.prove.outcome import NoProof, SolverOnly
from cuq_lsp.prove.phases.certificate import loop_hints, positives
from cuq_lsp.prove.phases.context import ProofContext
from cuq_lsp.prove.phases.obligations import claim_goal
from cuq_lsp.prove.phases.prover import prove_convergence, refute_each
from cuq_lsp.prove.progress.masks import nesting_goals, widest_first
from cuq_lsp.prove.progress.termination import Termination, infer_termination, watched_values
from cuq_lsp.prove.progress.waits import prove_waits

Failure = SolverOnly | NoProof


class NoRaceFound:
    """Then a proof that waits end may take it as a premise that there is none."""


Races = Certificate | NoRaceFound | None


def prove_progress(
    kernel: Kernel,
    budget: Budget,
    promise: Residency,
    races: Certificate | Callable[[], Races],
) -> ProgressProof | Failure:
    """`races` is the proof that there is none, or looks for it."""
    if gaps := unsupported(kernel.body):
        return NoProof("this construct is not modelled", gaps[0].site)
    if waits := gate_waits(kernel.body):
        return NoProof(
            "waits at mbarriers, named barriers and cluster barriers are only searched", waits[0].site
        )
    try:
        return _prove(ProofContext(kernel, budget, watched_values(kernel)), promise, races)
    except RecursionError:
        return NoProof("the kernel is nested too deeply")


def _prove(
    context: ProofContext, promise: Residency, races: Certificate | Callable[[], Races]
) -> ProgressProof | Failure:
    termination = infer_termination(context)
    if isinstance(termination, NoProof):
        return termination
    result = termination.describe(context)
    masks = widest_first(context.pairs, result.steps)
    invariants = (claim_goal(claim, context.pairs) for claim in result.claims)
    refutations = refute_each(context, chain(invariants, nesting_goals(context.pairs, masks)))
    if not isinstance(refutations, list):
        return refutations
    rest: Convergence | WaitProof | Failure
    if termination.polling.polls:
        rest = _waits(context, termination, promise, races if isinstance(races, Certificate) else races())
    elif isinstance(races, Certificate) and races.convergence:
        rest = races.convergence
    else:
        rest = prove_convergence(ProofContext(context.kernel, context.budget))
    if isinstance(rest, Failure):
        return rest
    return ProgressProof(_data(context, termination, masks), tuple(refutations), rest)


def _waits(
    context: ProofContext, termination: Termination, promise: Residency, races: Races
) -> WaitProof | Failure:
    if races is None:
        first = next(iter(termination.polling.polls))
        return NoProof("a proof that this wait ends needs one that there is no race", first)
    scripts = prove_waits(context, termination.polling, promise)
    if isinstance(scripts, NoProof):
        return scripts
    if isinstance(races, Certificate):
        return WaitProof(promise, races, scripts)
    convergence = prove_convergence(ProofContext(context.kernel, context.budget))
    return convergence if isinstance(convergence, Failure) else WaitProof(promise, convergence, scripts)


def _data(context: ProofContext, termination: Termination, masks: Sequence[Term]) -> Node:
    def term(each: Term) -> Node:
        return expression(context.formulas.expression(each))

    polling = termination.polling
    polls = tuple(pair(site(at), term(poll.fails)) for at, poll in polling.polls.items())
    return node(
        "Ending.Termination",
        positives(termination.followed),
        loop_hints(context, termination.hints),
        node("Polls.Polling", polls, polling.ceiling),
        tuple(map(term, masks)),
    )
