"""A protocol proof as data for `coq/Protocol/Sound.v`."""

from collections.abc import Iterable, Mapping, Sequence
from typing import assert_never

from cuq_lsp.coq.certificate import ProtocolProof
from cuq_lsp.coq.data import Data, Node, boolean, nat, node
from cuq_lsp.coq.terms import site
from cuq_lsp.prove.phases.certificate import loop_hints, positives
from cuq_lsp.prove.phases.context import ProofContext
from cuq_lsp.prove.phases.obligations import DeferredPair
from cuq_lsp.prove.protocols.proof_tree import Citation, Claim, Close, Move, NoWrap, ProtocolContext


def protocol_proof(
    context: ProofContext,
    protocols: ProtocolContext,
    deferred_pairs: Mapping[DeferredPair, Claim],
    invariants: Sequence[Node],
) -> ProtocolProof:
    lemmas = _cited(deferred_pairs.values())
    moves = [move for claim in (*lemmas, *deferred_pairs.values()) for move in claim.proof.moves()]

    def script(claim: Claim) -> Data:
        return tuple(_command(move, lemmas) for move in claim.proof.moves())

    def lemma(claim: Claim) -> Node:
        impossible = tuple(map(protocols.say.data, claim.impossible))
        return node("Script.Claim", impossible, protocols.say.data(claim.measure), script(claim))

    arguments = tuple(
        node("Sound.DeferredPair", site(first), site(second), boolean(one_block), script(claim))
        for (first, second, one_block), claim in deferred_pairs.items()
    )
    followed, hints = positives(protocols.history.followed), loop_hints(context, protocols.history.hints)
    return ProtocolProof(
        node("Sound.Protocol", followed, hints, tuple(map(lemma, lemmas)), arguments),
        (*invariants, *(move.refutation for move in moves if isinstance(move, Close))),
        tuple(sorted({move.site for move in moves if isinstance(move, NoWrap)})),
    )


def _cited(claims: Iterable[Claim]) -> list[Claim]:
    """The claims that these rest on, each after those that it cites."""
    ordered: list[Claim] = []

    def visit(claim: Claim) -> None:
        for move in claim.proof.moves():
            if isinstance(move, Citation) and move.claim not in ordered:
                visit(move.claim)
                ordered.append(move.claim)

    for claim in claims:
        visit(claim)
    return ordered


def _command(move: Move, lemmas: Sequence[Claim]) -> Node:
    match move:
        case Citation(claim, events):
            return node("Script.Cite", lemmas.index(claim), tuple(map(nat, events)))
        case NoWrap(_, command):
            return command
        case Close():
            return node("Script.Close")
        case Node():
            return move
        case _:
            assert_never(move)
