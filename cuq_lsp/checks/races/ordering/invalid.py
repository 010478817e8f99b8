"""Atomic operations and fences whose `Ordering` makes them panic."""

from collections.abc import Iterator
from functools import partial

from cuq_lsp.checks.races.ordering.arguments import ordering_argument, ordering_edits, ordering_source
from cuq_lsp.kernel.origin import OrderingUse
from cuq_lsp.lower.backend import OPERATIONS, valid_neighbours
from cuq_lsp.repair.cause import Cause
from cuq_lsp.repair.context import KernelContext
from cuq_lsp.repair.source.patch import fixes
from cuq_lsp.report.findings import Code, Fix, Related


def invalid_orderings(context: KernelContext) -> Iterator[Cause]:
    for site, origin in context.lowered.origins.items():
        if origin.operation in OPERATIONS and origin.orderings:
            valid = valid_neighbours(origin.operation, [use.name for use in origin.orderings])
            for position, (use, neighbour) in enumerate(zip(origin.orderings, valid, strict=True)):
                if use.name != neighbour:
                    yield _invalid_ordering(context, site, use, neighbour, on_failure=position == 1)


def _invalid_ordering(
    context: KernelContext, site: int, use: OrderingUse, neighbour: str, on_failure: bool
) -> Cause:
    if use.span is None or not context.is_editable(use.span):
        use = ordering_argument(context, site, use, on_failure) or OrderingUse(use.name, None)
    place = context.span(site)
    span = ordering_source(context, use) or place
    what = "a failed compare-exchange" if on_failure else f"a {context.lowered.origins[site].operation}"
    message = f"{what} cannot be `{use.name}`: the thread panics here"
    related = () if place.contains(span) else (Related(place, "it takes effect here"),)
    candidates = partial(_neighbours, context, site, use, neighbour, on_failure)
    return Cause(Code.INVALID_ORDERING, span, message, None, candidates, related)


def _neighbours(
    context: KernelContext, site: int, use: OrderingUse, name: str, on_failure: bool
) -> Iterator[Fix]:
    return fixes(
        (f"Change to {name}", patch) for patch in ordering_edits(context, site, use, name, on_failure)
    )
