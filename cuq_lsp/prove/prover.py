"""Proves a kernel by its barrier phases, and by protocol scripts for the accesses that those leave open."""

from dataclasses import replace

from cuq_lsp.base.budget import Budget
from cuq_lsp.coq.certificate import Certificate
from cuq_lsp.kernel.asynchrony import is_asynchronous
from cuq_lsp.kernel.program import Kernel
from cuq_lsp.prove.asynchronous.prover import prove_asynchronous
from cuq_lsp.prove.outcome import NoProof, SolverOnly
from cuq_lsp.prove.phases.context import ProofContext
from cuq_lsp.prove.phases.prover import prove_by_phases
from cuq_lsp.prove.protocols.prover import ProtocolProver


def prove(kernel: Kernel, budget: Budget) -> Certificate | SolverOnly | NoProof:
    """A kernel that needs no protocol gets the certificate that assumes nothing about executions."""
    context = ProofContext(kernel, budget)
    if is_asynchronous(kernel):
        return prove_asynchronous(context)
    protocols = ProtocolProver(context)
    proof = prove_by_phases(context, protocols.proves, eager=protocols.may_apply)
    if isinstance(proof, NoProof):
        return replace(proof, reason=f"{proof.reason}: {protocols.missing}") if protocols.missing else proof
    if not protocols.claims:
        return proof
    if isinstance(proof, Certificate) and (scripts := protocols.proof()):
        return replace(proof, protocol=scripts)
    return NoProof("the arithmetic is too hard for Coq to follow")
