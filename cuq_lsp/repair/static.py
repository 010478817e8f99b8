"""Faults that need no witness."""

from collections.abc import Iterator
from functools import partial

from cuq_lsp.base.budget import Budget
from cuq_lsp.kernel.origin import Lowered, OrderingUse
from cuq_lsp.lower.backend import OPERATIONS, valid_neighbours
from cuq_lsp.repair.cause import Cause
from cuq_lsp.repair.duplication import duplicated_barriers
from cuq_lsp.repair.ordering.arguments import ordering_argument, ordering_edits, ordering_source
from cuq_lsp.repair.references import reference_hazards
from cuq_lsp.repair.scene import Scene
from cuq_lsp.repair.source.patch import fixes
from cuq_lsp.report.findings import Code, Fix, Related
from cuq_lsp.rust.model import Compiled, KernelSource


def static_causes(compiled: Compiled, source: KernelSource, lowered: Lowered, budget: Budget) -> list[Cause]:
    """Invalid orderings and compiler hazards, each place once."""
    scene = Scene(compiled, source, lowered)
    found = [
        *invalid_orderings(scene),
        *duplicated_barriers(scene, budget),
        *reference_hazards(scene, budget),
    ]
    return list({(cause.code, cause.span): cause for cause in found}.values())


def invalid_orderings(scene: Scene) -> Iterator[Cause]:
    for site, origin in scene.lowered.origins.items():
        if origin.operation in OPERATIONS and origin.orderings:
            valid = valid_neighbours(origin.operation, [use.name for use in origin.orderings])
            for position, (use, neighbour) in enumerate(zip(origin.orderings, valid, strict=True)):
                if use.name != neighbour:
                    yield _invalid_ordering(scene, site, use, neighbour, on_failure=position == 1)


def _invalid_ordering(scene: Scene, site: int, use: OrderingUse, neighbour: str, on_failure: bool) -> Cause:
    if use.span is None or not scene.is_editable(use.span):
        use = ordering_argument(scene, site, use, on_failure) or OrderingUse(use.name, None)
    place = scene.span(site)
    span = ordering_source(scene, use) or place
    what = "a failed compare-exchange" if on_failure else f"a {scene.lowered.origins[site].operation}"
    message = f"{what} cannot be `{use.name}`: the thread panics here"
    related = () if place.contains(span) else (Related(place, "it takes effect here"),)
    candidates = partial(_neighbours, scene, site, use, neighbour, on_failure)
    return Cause(Code.INVALID_ORDERING, span, message, None, candidates, related)


def _neighbours(scene: Scene, site: int, use: OrderingUse, name: str, on_failure: bool) -> Iterator[Fix]:
    return fixes((f"Change to {name}", patch) for patch in ordering_edits(scene, site, use, name, on_failure))
