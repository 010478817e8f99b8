"""Loop invariants: guess many, and keep those that hold together (Flanagan and Leino's Houdini)."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import groupby

from cuq_lsp.arith.terms import Term
from cuq_lsp.kernel.simplify.liveness import Liveness
from cuq_lsp.kernel.walk import assigned
from cuq_lsp.prove.candidates import candidates
from cuq_lsp.prove.generator import Claim, Generator, GhostUpdate, LoopHint
from cuq_lsp.prove.knowledge import Key, register_key
from cuq_lsp.prove.workbench import Workbench


def infer_invariants(bench: Workbench) -> dict[int, LoopHint]:
    """For each loop's site. They speak of registers only, so they serve every view."""
    followed = frozenset(map(register_key, bench.relevance.followed))
    return surviving(bench, _guess(bench, followed), followed, lambda _: {})


def surviving(
    bench: Workbench,
    hints: dict[int, LoopHint],
    followed: frozenset[Key],
    update: GhostUpdate,
    lean: bool = True,
) -> dict[int, LoopHint]:
    """Drops invariants until the rest are provable. With `lean`, what earlier branches showed is not used."""
    while any(hint.invariants for hint in hints.values()):
        claims = (
            Generator(bench.formulas, bench.budget, hints, update)
            .describe(bench.kernel.body, followed)
            .claims
        )
        failed = set(_failures(bench, claims, lean))
        if not failed:
            break
        hints = {
            site: replace(
                hint, invariants=tuple(each for each in hint.invariants if (site, each) not in failed)
            )
            for site, hint in hints.items()
        }
    return hints


def _guess(bench: Workbench, followed: frozenset[Key]) -> dict[int, LoopHint]:
    changing: dict[int, frozenset[Key]] = {}
    for loop in bench.relevance.loops:
        keys = followed.intersection(map(register_key, assigned(loop.body)))
        changing[loop.site] = keys | changing.get(loop.site, keys)
    plain: Mapping[int, LoopHint] = {site: LoopHint(keys) for site, keys in changing.items()}
    generator, liveness = Generator(bench.formulas, bench.budget, plain), Liveness(bench.kernel.body)
    hints = dict(plain)
    for loop in bench.relevance.loops:
        registers = liveness.at_merge(loop) & assigned(loop.body) & bench.relevance.essential
        if carried := frozenset(map(register_key, registers)):
            guesses = candidates(loop, generator, followed, carried)
            hints[loop.site] = replace(plain[loop.site], invariants=guesses, carried=carried)
    return hints


def _failures(bench: Workbench, claims: list[Claim], lean: bool) -> Iterator[tuple[int, Term | None]]:
    for where, grouped in groupby(claims, key=lambda claim: claim.where):
        here = list(grouped)
        instances = [claim.instance or bench.formulas.false for claim in here]
        verdicts = bench.solver.implied(where.facts[::-1], bench.pairs.one_thread, instances, lean)
        for claim, holds in zip(here, verdicts, strict=True):
            if not holds and claim.invariant:
                yield claim.loop, claim.invariant
