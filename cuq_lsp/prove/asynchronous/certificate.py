"""Writes what a proof about asynchronous code has chosen, as data for Coq."""

from collections.abc import Mapping, Sequence
from typing import assert_never

from cuq_lsp.coq.data import Data, Node, boolean, nat, node, pair, positive
from cuq_lsp.coq.terms import expression, gate_kind, site
from cuq_lsp.prove.arith.terms import Term
from cuq_lsp.prove.asynchronous.obligations import Choices
from cuq_lsp.prove.asynchronous.routes import Across, Cluster, Earlier, GateFamily, Meeting, Move
from cuq_lsp.prove.asynchronous.slots import Fields, on_variables
from cuq_lsp.prove.asynchronous.streams import FIRST_CHOSEN, WARP_MEETINGS, Streams
from cuq_lsp.prove.phases.certificate import loop_hints, positives, terms_data
from cuq_lsp.prove.phases.context import ProofContext
from cuq_lsp.prove.phases.generator import LoopHint
from cuq_lsp.prove.phases.symbolic_state import Key


def counting_data(
    context: ProofContext,
    streams: Streams,
    keys: frozenset[Key],
    hints: Mapping[int, LoopHint],
    phases: Mapping[int, Term],
) -> Node:
    chosen = (
        pair(positive(stream), tuple(map(site, sorted(sites))))
        for stream, sites in streams.sites.items()
        if stream >= FIRST_CHOSEN
    )
    constants = tuple(
        pair(site(load.site), pair(load.access.buffer, load.access.width)) for load in streams.constants
    )
    counted = tuple(map(positive, streams.sites))
    described = positives(keys), loop_hints(context, hints)
    return node(
        "Async.Counts.Counting", tuple(chosen), counted, constants, *described, _by_site(context, phases)
    )


def certificate_data(context: ProofContext, counting: Node, choices: Choices, routes: Sequence[Node]) -> Node:
    stamping = choices.stamping
    stamps = tuple(pair(site(at), tuple(map(expression, stamp))) for at, stamp in stamping.stamps.items())
    described = positives(stamping.keys), loop_hints(context, stamping.hints)
    return node(
        "Async.Certificate.AsyncCertificate",
        counting,
        node(
            "Async.Stamps.Stamping",
            positives(stamping.components),
            tuple(map(positive, stamping.restarts)),
            stamps,
            *described,
        ),
        tuple(_family(context, family) for family in choices.families),
        tuple(pair(site(one), site(other)) for one, other in sorted(choices.gated)),
        _by_site(context, choices.keepers),
        boolean(choices.opens_fenced),
        tuple(routes),
    )


def _by_site(context: ProofContext, terms: Mapping[int, Term]) -> Data:
    return tuple(map(pair, map(site, terms), terms_data(context, terms.values())))


def _family(context: ProofContext, family: GateFamily) -> Node:
    parts = []
    for part in family.parts:
        *terms, size = terms_data(
            context, (part.members, part.active, part.shift, part.block, part.count, part.bytes)
        )
        parts.append(node("Async.Routes.Part", positive(part.stream), *terms, part.arrivals, size))
    offsets = family.offsets.start, family.offsets.stop, family.offsets.step
    return node("Async.Routes.GateFamily", gate_kind(family.buffer), *offsets, family.total, tuple(parts))


def move_data(context: ProofContext, move: Move) -> Node:
    """Renames the variables of slots 0 and 1 to those that `placed` reads."""
    formulas = context.formulas

    def placed(*terms: Term) -> tuple[Node, ...]:
        return terms_data(
            context, map(on_variables(lambda x: formulas.variable(x + 2 if x % 2 else 2 * x + 1)), terms)
        )

    match move:
        case Earlier(stream, None):
            latest = Fields(formulas, lambda code: 2 * code).counted(stream) - 1
            return node("Async.Routes.Earlier", positive(stream), *terms_data(context, [latest]))
        case Earlier(stream, number):
            return node("Async.Routes.Earlier", positive(stream), *placed(*filter(None, [number])))
        case Meeting(stream, partner):
            return node("Async.Routes.Meeting", boolean(stream == WARP_MEETINGS), *placed(partner))
        case Cluster(block, partner):
            return node("Async.Routes.Cluster", *placed(block, partner))
        case Across(family, part, partner):
            return node("Async.Routes.Across", nat(family), nat(part), *placed(partner))
        case _:
            assert_never(move)
