"""Which blocks a kernel needs to be running, and whether anybody has promised that."""

from dataclasses import dataclass
from math import prod

from cuq_lsp.assume.subject import Subject
from cuq_lsp.base.budget import Budget
from cuq_lsp.checks.common.cache import ResultCache
from cuq_lsp.kernel.expr import GRID
from cuq_lsp.kernel.residency import Residency
from cuq_lsp.report.findings import Assumption
from cuq_lsp.search.hangs import find_wait_for_later_block, waits_for_earlier_block
from cuq_lsp.search.outcome import Found

_SMALL_GRID = 64
_IN_ORDER = Assumption(
    "blocks start in the order of their numbers",
    "one waits for an earlier one; CUDA does not promise this, and a ticket would not need it",
)
_TOGETHER = "all blocks are resident together"


@dataclass(frozen=True)
class Reliance:
    promise: Residency
    assumption: Assumption | None = None
    is_grid_barrier: bool = False  # in a kernel that is not declared cooperative


def reliance(subject: Subject, cache: ResultCache, budget: Budget) -> Reliance | Found:
    """A hang, if it needs a block that may not start and nothing excuses that."""
    sizes = [subject.preconditions.sizes.get(axis) for axis in GRID]
    blocks = prod(size.value for size in sizes if size) if all(sizes) else None
    if subject.preconditions.is_cooperative or blocks == 1:
        return Reliance(Residency.TOGETHER)
    kernel = subject.lowered.kernel
    later = cache.remember(("later block", kernel), lambda: [find_wait_for_later_block(kernel, budget)])[0]
    if later is None:
        is_ordered = cache.remember(
            ("earlier block", kernel), lambda: waits_for_earlier_block(kernel, budget)
        )
        return Reliance(Residency.IN_ORDER, _IN_ORDER) if is_ordered else Reliance(Residency.ANY_ORDER)
    if blocks is not None and blocks <= _SMALL_GRID:
        return Reliance(
            Residency.TOGETHER, Assumption(_TOGETHER, f"they wait for each other, and are only {blocks}")
        )
    if later.is_grid_barrier:
        return Reliance(Residency.TOGETHER, Assumption(_TOGETHER, "they meet at a grid barrier"), True)
    return later.found
