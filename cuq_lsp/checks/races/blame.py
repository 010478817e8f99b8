"""Attributes a witnessed violation to the source locations that must change, each with its code."""

from cuq_lsp.base.budget import Budget
from cuq_lsp.checks.common.wording import wraps_instructions
from cuq_lsp.checks.races.asynchronous.causes import asynchronous_causes
from cuq_lsp.checks.races.data_race.cause import data_race_cause
from cuq_lsp.checks.races.divergence.cause import divergence_cause
from cuq_lsp.checks.races.ordering.causes import ordering_causes
from cuq_lsp.kernel.origin import Lowered
from cuq_lsp.repair.cause import Cause
from cuq_lsp.repair.context import KernelContext
from cuq_lsp.rust import Compiled, KernelSource
from cuq_lsp.search.witness import Violation, Witness


def causes(
    compiled: Compiled, source: KernelSource, lowered: Lowered, witness: Witness, budget: Budget
) -> list[Cause]:
    """One for each place that has to change, and never none."""
    context = KernelContext(compiled, source, lowered)
    if witness.violation is Violation.DIVERGENCE:
        return [divergence_cause(context, witness)]
    if wraps_instructions(lowered.kernel):
        return asynchronous_causes(context, witness, budget)
    return ordering_causes(context, witness, budget) or [data_race_cause(context, witness)]


def likely_causes(
    compiled: Compiled, source: KernelSource, lowered: Lowered, witness: Witness, budget: Budget
) -> list[Cause]:
    """The orderings that this one execution lacks. `causes` searches for others, which takes far longer."""
    context = KernelContext(compiled, source, lowered)
    if witness.violation is not Violation.RACE or wraps_instructions(lowered.kernel):
        return []
    return ordering_causes(context, witness, budget, searches_again=False)
