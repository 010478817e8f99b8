"""A protocol proof as data for `coq/Protocol/Sound.v`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import assert_never

from cuq_lsp.coq.certificate import ProtocolProof
from cuq_lsp.coq.data import Data, Node, boolean, nat, node
from cuq_lsp.coq.terms import site
from cuq_lsp.prove.phases.certificate import loop_hints, positives
from cuq_lsp.prove.phases.context import ProofContext
from cuq_lsp.prove.phases.obligations import DeferredPair, claim_goal
from cuq_lsp.prove.phases.prover import refute_each
from cuq_lsp.prove.protocols.proof_tree import Citation, Claim, Close, Move, NoWrap, ProtocolContext


def protocol_proof(
    context: ProofContext, protocols: ProtocolContext, deferred_pairs: Mapping[DeferredPair, Claim]
) -> ProtocolProof | None:
    def assemble(followed: Data, hints: Data, lemmas: Data, scripts: Sequence[Data]) -> Node:
        arguments = tuple(
            node("Sound.DeferredPair", site(first), site(second), boolean(one_block), script)
            for (first, second, one_block), script in zip(deferred_pairs, scripts, strict=True)
        )
        return node("Sound.Protocol", followed, hints, lemmas, arguments)

    return scripted(context, protocols, list(deferred_pairs.values()), assemble)


def scripted(
    context: ProofContext,
    protocols: ProtocolContext,
    claims: Sequence[Claim],
    assemble: Callable[[Data, Data, Data, Sequence[Data]], Node],
) -> ProtocolProof | None:
    """`assemble` gets the followed keys, the loop hints, the lemmas and each claim's script.

    None if a loop invariant has no evidence that Coq could check.
    """
    goals = (claim_goal(claim, context.pairs) for claim in protocols.history.result.claims)
    invariants = refute_each(context, goals)
    if not isinstance(invariants, list):
        return None
    lemmas = _cited(claims)
    moves = [move for claim in (*lemmas, *claims) for move in claim.proof.moves()]

    def script(claim: Claim) -> Data:
        return tuple(_command(move, lemmas) for move in claim.proof.moves())

    def lemma(claim: Claim) -> Node:
        impossible = tuple(map(protocols.say.data, claim.impossible))
        return node("Script.Claim", impossible, protocols.say.data(claim.measure), script(claim))

    followed, hints = positives(protocols.history.followed), loop_hints(context, protocols.history.hints)
    return ProtocolProof(
        assemble(followed, hints, tuple(map(lemma, lemmas)), [script(claim) for claim in claims]),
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
