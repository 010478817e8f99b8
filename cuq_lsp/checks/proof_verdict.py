"""The verdict that a prover's result earns."""

from collections.abc import Callable, Iterable

from cuq_lsp.checks.check import CheckContext
from cuq_lsp.checks.not_checked.inconclusive import unknown
from cuq_lsp.coq.outcome import Accepted, Refused
from cuq_lsp.coq.theorems import Script
from cuq_lsp.kernel.program import Kernel, Launch
from cuq_lsp.report.findings import Assumption, Verdict
from cuq_lsp.search.example import admitted_launch
from cuq_lsp.search.outcome import Inconclusive


def proof_verdict(
    context: CheckContext,
    claim: str,
    theorem: Callable[[Launch], Script] | None,
    example: Launch | Kernel,
    hypotheses: Iterable[str] = (),
) -> tuple[Verdict, str]:
    """`theorem` is None if only the solver shows the claim.

    It needs a launch that meets its assumptions: `example` is one, or the kernel to find one for.
    """
    launch = example if isinstance(example, Launch) else _some_launch(context, example)
    if isinstance(launch, Inconclusive):
        return unknown(context, launch)
    context.builder.assumptions += (Assumption(text, "a hypothesis of the theorem") for text in hypotheses)
    if theorem is None:
        return Verdict.PASSED, f"the solver shows {claim}; it found no proof for Coq"
    outcome = context.ask_coq(theorem(launch))
    if isinstance(outcome, Accepted):
        return Verdict.PROVED, f"Coq proved {claim}"
    if isinstance(outcome, Refused):
        # The prover and Coq disagree, so only what the search saw is claimed.
        return Verdict.BOUNDED, "no violation in a few small launches; Coq refused a proof, a fault in Cuq"
    return Verdict.PASSED, f"the solver shows {claim}; {outcome.reason}"


def _some_launch(context: CheckContext, kernel: Kernel) -> Launch | Inconclusive:
    return context.cache.remember(("admitted", kernel), lambda: admitted_launch(kernel, context.budget))
