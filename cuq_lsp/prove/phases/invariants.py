"""Loop invariants: guess many, and keep those that hold together (Flanagan and Leino's Houdini)."""

from collections.abc import Container, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import compress, groupby

from cuq_lsp.kernel.liveness import Liveness
from cuq_lsp.kernel.walk import assigned
from cuq_lsp.prove.arith.terms import SELECT, Term, WrapTo
from cuq_lsp.prove.phases.context import ProofContext
from cuq_lsp.prove.phases.generator import Generator, GhostUpdate, InvariantClaim, LoopHint
from cuq_lsp.prove.phases.invariant_guesses import candidates
from cuq_lsp.prove.phases.symbolic_state import Key, register_key


def infer_invariants(
    context: ProofContext, also: frozenset[int] = frozenset(), counted: Container[int] = ()
) -> dict[int, LoopHint]:
    """For each loop's site. They speak of registers only, so they serve every view.

    They cover `also` these registers, and tell how many trips the `counted` loops have made when they end.
    """
    relevance = context.relevance
    followed = frozenset(map(register_key, relevance.followed | also))
    wanted = relevance.essential | (also - relevance.followed)
    return surviving(context, _guess(context, followed, wanted, counted), followed, lambda _: {})


def surviving(
    context: ProofContext,
    hints: dict[int, LoopHint],
    followed: frozenset[Key],
    update: GhostUpdate,
    lean: bool = True,
) -> dict[int, LoopHint]:
    """Drops invariants until the rest are provable. With `lean`, what earlier branches showed is not used."""
    while any(hint.invariants for hint in hints.values()):
        claims = (
            Generator(context.formulas, context.budget, hints, update)
            .describe(context.kernel.body, followed)
            .claims
        )
        failed = set(_failures(context, claims, lean))
        if not failed:
            break
        hints = {
            site: replace(
                hint, invariants=tuple(each for each in hint.invariants if (site, each) not in failed)
            )
            for site, hint in hints.items()
        }
    return hints


def _guess(
    context: ProofContext, followed: frozenset[Key], wanted: frozenset[int], counted: Container[int]
) -> dict[int, LoopHint]:
    changing: dict[int, frozenset[Key]] = {}
    for loop in context.relevance.loops:
        keys = followed.intersection(map(register_key, assigned(loop.body)))
        changing[loop.site] = keys | changing.get(loop.site, keys)
    plain: Mapping[int, LoopHint] = {site: LoopHint(keys) for site, keys in changing.items()}
    generator, liveness = Generator(context.formulas, context.budget, plain), Liveness(context.kernel.body)
    hints = dict(plain)
    for loop in context.relevance.loops:
        registers = liveness.at_merge(loop) & assigned(loop.body) & wanted
        if carried := frozenset(map(register_key, registers)):
            guesses = candidates(loop, generator, followed, carried, loop.site in counted)
            hints[loop.site] = replace(plain[loop.site], invariants=guesses, carried=carried)
    return hints


def _failures(
    context: ProofContext, claims: list[InvariantClaim], lean: bool
) -> Iterator[tuple[int, Term | None]]:
    for where, grouped in groupby(claims, key=lambda claim: claim.where):
        here = list(grouped)
        instances = [claim.instance or context.formulas.false for claim in here]
        implied = partial(context.solver.implied, where.facts[::-1], context.pairs.one_thread)
        failed = {each for each, holds in zip(instances, implied(instances, lean), strict=True) if not holds}
        # That a step under a branch does not overflow is known from that branch alone.
        stepped = [each for each in dict.fromkeys(instances) if lean and each in failed and _may_wrap(each)]
        failed.difference_update(compress(stepped, implied(stepped, False)))
        for claim, instance in zip(here, instances, strict=True):
            if instance in failed and claim.invariant:
                yield claim.loop, claim.invariant


def _may_wrap(term: Term) -> bool:
    arms = (arm for part in term.subterms() if part.head is SELECT for arm in part.operands[1:])
    return any(isinstance(arm.head, WrapTo) for arm in arms)
