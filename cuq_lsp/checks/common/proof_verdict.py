"""The verdict that Coq's answer to a proof earns."""

from cuq_lsp.coq.outcome import Accepted, Outcome, Refused
from cuq_lsp.report.findings import Verdict


def proof_verdict(outcome: Outcome, claim: str) -> tuple[Verdict, str]:
    """For a kernel in which a quick search found nothing."""
    if isinstance(outcome, Accepted):
        return Verdict.PROVED, f"Coq proved {claim}"
    if isinstance(outcome, Refused):
        # The prover and Coq disagree, so only what the search saw is claimed.
        return Verdict.BOUNDED, "no violation in a few small launches; Coq refused a proof, a fault in Cuq"
    return Verdict.PASSED, f"the solver shows {claim}; {outcome.reason}"
