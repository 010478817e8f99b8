"""Looks for a proof in which atomics order, or keep apart, the accesses that barrier phases do not."""

from dataclasses import replace
from functools import cached_property

from cuq_lsp.base.budget import Budget
from cuq_lsp.coq.certificate import Certificate
from cuq_lsp.coq.data import Node
from cuq_lsp.kernel.program import Kernel
from cuq_lsp.kernel.walk import by_site, statements
from cuq_lsp.protocols import events
from cuq_lsp.protocols.certificate import protocol_proof
from cuq_lsp.protocols.history import mark_of, strength_of
from cuq_lsp.protocols.logic import Quantity
from cuq_lsp.protocols.proof import Claim, Desk, Exhausted, Stuck
from cuq_lsp.protocols.strategies import refute_race
from cuq_lsp.prove.failure import NoProof
from cuq_lsp.prove.formulas import negation
from cuq_lsp.prove.obligations import Excuse, claim_goal
from cuq_lsp.prove.prover import SolverOnly, prove_except
from cuq_lsp.prove.workbench import Workbench


def prove_with_protocols(kernel: Kernel, budget: Budget) -> Certificate | SolverOnly | NoProof:
    """A kernel that needs no protocol gets the certificate that assumes nothing about executions."""
    bench = Workbench(kernel, budget)
    advocate = _Advocate(bench)
    proof, _ = prove_except(bench, advocate.excuses)
    if isinstance(proof, NoProof) and advocate.missing:
        return replace(proof, reason=f"{proof.reason}: {advocate.missing}")
    if not advocate.claims or isinstance(proof, NoProof):
        return proof
    desk = advocate.desk
    invariants = [bench.solver.refute(claim_goal(claim, bench.pairs)) for claim in desk.history.result.claims]
    refutations = [each for each in invariants if isinstance(each, Node)]
    if isinstance(proof, SolverOnly) or len(refutations) < len(invariants):
        return NoProof("the arithmetic is too hard for Coq to follow")
    return replace(proof, protocol=protocol_proof(bench, desk, advocate.claims, refutations))


class _Advocate:
    """Argues for each pair of accesses that the barrier phases leave open."""

    def __init__(self, bench: Workbench) -> None:
        self._bench = bench
        self._statements = by_site(bench.kernel.body)
        self.claims: dict[Excuse, Claim] = {}
        self.missing = ""

    @cached_property
    def desk(self) -> Desk:
        return Desk(self._bench)

    def excuses(self, excuse: Excuse) -> bool:
        if not any(map(strength_of, statements(self._bench.kernel.body))):
            return False
        try:
            self.claims[excuse] = self._prove(excuse)
        except Stuck as stuck:
            self.missing = stuck.reason
        except Exhausted:
            self.missing = "the search for a protocol reached its limit"
        return excuse in self.claims

    def _prove(self, excuse: Excuse) -> Claim:
        """The claim is `claim_of` in `coq/Protocol/Sound.v`."""
        say = self.desk.say
        self.desk.begin_pair()
        first, second = (self._statements[site] for site in excuse[:2])
        together = say.same(Quantity.BLOCK_NUMBER, 0, 1)
        placing = together if excuse[2] else negation(together)
        impossible = [
            say.bears(mark_of(first), 0),
            say.bears(mark_of(second), 1),
            placing,
            *say.first_race(0, 1),
        ]
        return self.desk.lemma(
            impossible,
            lambda root: refute_race(events.described_as(events.described_as(root, 0, first), 1, second)),
        )
