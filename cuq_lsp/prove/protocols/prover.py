"""Looks for a proof in which atomics order, or keep apart, the accesses that barrier phases do not."""

from functools import cached_property

from cuq_lsp.coq.certificate import ProtocolProof
from cuq_lsp.kernel.walk import by_site, statements
from cuq_lsp.prove.phases.context import ProofContext
from cuq_lsp.prove.phases.formulas import negation
from cuq_lsp.prove.phases.obligations import DeferredPair
from cuq_lsp.prove.protocols import events
from cuq_lsp.prove.protocols.certificate import protocol_proof
from cuq_lsp.prove.protocols.history import exchanges, mark_of, stored_indices, strength_of
from cuq_lsp.prove.protocols.logic import Quantity
from cuq_lsp.prove.protocols.proof_tree import Claim, ProtocolContext, Stuck, TooManyFailures
from cuq_lsp.prove.protocols.strategies import refute_race


class ProtocolProver:
    """Looks for a script for each pair of accesses that the barrier phases leave open."""

    def __init__(self, context: ProofContext) -> None:
        self._context = context
        self._statements = by_site(context.kernel.body)
        self.claims: dict[DeferredPair, Claim] = {}
        self.missing = ""

    @cached_property
    def protocols(self) -> ProtocolContext:
        return ProtocolContext(self._context)

    @cached_property
    def may_apply(self) -> bool:
        """Whether threads learn of each other: by atomics, shuffles, votes or indices in shared memory."""
        context, body = self._context, self._context.kernel.body
        try:
            return any(map(strength_of, statements(body))) or bool(
                exchanges(body, context.relevance.essential) or stored_indices(context)
            )
        except RecursionError:  # the phase prover reports it
            return False

    def proof(self) -> ProtocolProof | None:
        """For the pairs proved so far. None if a loop invariant has no evidence that Coq could check."""
        return protocol_proof(self._context, self.protocols, self.claims)

    def proves(self, pair: DeferredPair) -> bool:
        if not self.may_apply:
            return False
        try:
            self.claims[pair] = self._prove(pair)
        except Stuck as stuck:
            self.missing = stuck.reason
        except TooManyFailures:
            self.missing = "the search for a protocol reached its limit"
        return pair in self.claims

    def _prove(self, pair: DeferredPair) -> Claim:
        """The claim is `claim_of` in `coq/Protocol/Sound.v`."""
        say = self.protocols.say
        self.protocols.begin_pair()
        first, second = (self._statements[site] for site in pair[:2])
        together = say.same(Quantity.BLOCK_NUMBER, 0, 1)
        placing = together if pair[2] else negation(together)
        impossible = [
            say.bears(mark_of(first), 0),
            say.bears(mark_of(second), 1),
            placing,
            *say.first_race(0, 1),
        ]
        return self.protocols.lemma(
            impossible,
            lambda root: refute_race(events.described_as(events.described_as(root, 0, first), 1, second)),
        )
