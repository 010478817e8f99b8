"""Looks for a proof that a kernel has no race and no barrier divergence in any launch that it allows."""

from dataclasses import dataclass

from cuq_lsp.arith.decide import Undecided
from cuq_lsp.base.budget import Budget
from cuq_lsp.kernel.program import Kernel
from cuq_lsp.kernel.stmt import Unsupported
from cuq_lsp.kernel.walk import statements
from cuq_lsp.prove.certificate import Certificate, write_certificate
from cuq_lsp.prove.failure import NoProof, explain
from cuq_lsp.prove.obligations import Excused
from cuq_lsp.prove.planning import infer_outline
from cuq_lsp.prove.solver import Refutation
from cuq_lsp.prove.workbench import Workbench


@dataclass(frozen=True)
class SolverOnly:
    """z3 refuted every goal, but for one of them there is no evidence that Coq could check."""

    reason: str


def prove(
    kernel: Kernel, budget: Budget, excused: Excused = lambda first, second: False
) -> Certificate | SolverOnly | NoProof:
    """With `excused` pairs of sites, the certificate is one for `certified_but_excused`."""
    if gap := next((stmt for stmt in statements(kernel.body) if isinstance(stmt, Unsupported)), None):
        return NoProof("this construct is not modelled", gap.site)
    bench = Workbench(kernel, budget, excused)
    outline = infer_outline(bench)
    refutations, unchecked = [], None
    for goal in bench.goals(outline):
        budget.check()
        verdict = bench.solver.refute(goal)
        if isinstance(verdict, Refutation):
            refutations.append(verdict)
        elif isinstance(verdict, Undecided) and verdict.solver_refutes:
            unchecked = SolverOnly(verdict.reason)
        else:
            return explain(bench, goal, verdict)
    return unchecked or write_certificate(bench, outline, refutations)
