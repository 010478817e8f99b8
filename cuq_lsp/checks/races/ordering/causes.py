"""Turns the minimal strengthening of a racy kernel into one cause for each source location."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from cuq_lsp.base.budget import Budget
from cuq_lsp.checks.races.ordering.alternatives import Alternatives, TitledPatch
from cuq_lsp.checks.races.ordering.gates import strengthen_gate, widen_gate
from cuq_lsp.checks.races.ordering.guarantees import AtomicCall, Guarantee, Need
from cuq_lsp.checks.races.ordering.minimise import Minimiser
from cuq_lsp.checks.races.ordering.strengthen import strengthen
from cuq_lsp.checks.races.ordering.widen import widen
from cuq_lsp.kernel.stmt import Operate
from cuq_lsp.repair.cause import Cause
from cuq_lsp.repair.context import KernelContext
from cuq_lsp.repair.source.patch import Patch, fixes
from cuq_lsp.report.findings import Code, Fix, Related
from cuq_lsp.search.witness import Witness

_Change = tuple[Code, AtomicCall, frozenset[Guarantee]]


def ordering_causes(
    context: KernelContext, witness: Witness, budget: Budget, searches_again: bool = True
) -> list[Cause]:
    """Empty if no ordering, scope or fence removes the race. Every fix changes all the places."""
    minimiser = Minimiser(context, witness, budget, searches_again)
    needs = minimiser.minimal_needs()
    if needs is None:
        return []
    by_change = _alternatives(context, witness, needs)
    found: dict[object, Cause] = {}
    for change, alternatives in by_change.items():
        code, operation, lacks = change
        place = context.span(operation.site)
        related = () if place.contains(alternatives.span) else (Related(place, "it takes effect here"),)
        candidates = partial(_candidates, minimiser, needs, by_change, change)
        events = _hand_off(witness, operation, lacks)
        cause = Cause(code, alternatives.span, alternatives.link, events, candidates, related)
        found.setdefault((code, alternatives.span), cause)
    return sorted(found.values(), key=lambda cause: cause.span)


def _alternatives(context: KernelContext, witness: Witness, needs: list[Need]) -> dict[_Change, Alternatives]:
    lacking: dict[AtomicCall, set[Guarantee]] = defaultdict(set)
    for need in sorted(needs):
        lacking[need.operation].add(need.lack)
    by_change = {}
    for operation, lacks in lacking.items():
        is_gate = isinstance(context.statements[operation.site], Operate)
        wider, stronger = (widen_gate, strengthen_gate) if is_gate else (widen, strengthen)
        if Guarantee.SCOPE in lacks:
            by_change[Code.NARROW_SCOPE, operation, frozenset([Guarantee.SCOPE])] = wider(context, operation)
        if rest := frozenset(lacks - {Guarantee.SCOPE}):
            by_change[Code.WEAK_ORDERING, operation, rest] = stronger(context, witness, operation, rest)
    return by_change


def _candidates(
    minimiser: Minimiser, needs: list[Need], by_change: dict[_Change, Alternatives], own: _Change
) -> Iterator[Fix]:
    yield from fixes(_combinations(by_change, own))
    _, operation, lacks = own
    other = minimiser.minimal_needs(
        banned={need for need in needs if need.operation == operation and need.lack in lacks}
    )
    if other:
        by_change = _alternatives(minimiser.context, minimiser.witness, other)
        yield from fixes(_combinations(by_change, next(iter(by_change))))


def _combinations(by_change: dict[_Change, Alternatives], own: _Change) -> Iterator[TitledPatch]:
    """Every place's cheapest way, then every place's next one, and so on."""
    if all(alternatives.patches for alternatives in by_change.values()):
        for rank in range(max(len(alternatives.patches) for alternatives in by_change.values())):
            chosen = {
                change: each.patches[min(rank, len(each.patches) - 1)] for change, each in by_change.items()
            }
            yield chosen[own][0], sum((patch for _, patch in chosen.values()), Patch())


def _hand_off(witness: Witness, operation: AtomicCall, lacks: frozenset[Guarantee]) -> tuple[int, int] | None:
    """The write and the read through which order should have passed."""
    events = witness.events
    first, last = sorted(witness.culprits)
    links = [
        (event.source, position)
        for position, event in enumerate(events[: last + 1])
        if event.source is not None and event.source > first and events[event.source].thread != event.thread
    ]
    side = 0 if Guarantee.RELEASE in lacks else 1
    own = [link for link in links if events[link[side]].site in operation.sites]
    return None if Guarantee.TOTAL_ORDER in lacks else next(reversed(own or links), None)
