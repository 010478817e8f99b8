"""A kernel made ready to check: its assumptions settled and imposed, and its body simplified."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial

from cuq_lsp.assume.allocating_warp import with_one_allocating_warp
from cuq_lsp.assume.asynchrony import (
    adopt_boxes,
    adopt_cluster,
    after_previous_grid,
    electing_first_lanes,
    for_lowering,
)
from cuq_lsp.assume.axes import axes_read, needs_others
from cuq_lsp.assume.conditions import ConditionReader
from cuq_lsp.assume.counted_gates import pin_counted_block, with_stated_counts
from cuq_lsp.assume.declared import declare
from cuq_lsp.assume.elements import assuming_elements
from cuq_lsp.assume.inference import (
    pin_bounded_axes,
    pin_demanded_axes,
    pin_unread_axes,
    require_whole_warps,
    start_flags,
)
from cuq_lsp.assume.overflow import overflow_offers, select_overflow_assumptions
from cuq_lsp.assume.partner import ThroughFlag, partners
from cuq_lsp.assume.preconditions import Preconditions, Size
from cuq_lsp.assume.slices import kept_within_slices
from cuq_lsp.assume.sorted_loads import assuming_sorted
from cuq_lsp.assume.stated import adopt_contracts, adopt_launches, adopt_statics
from cuq_lsp.assume.warpgroups import with_whole_warpgroups
from cuq_lsp.base.budget import Budget
from cuq_lsp.kernel.expr import BLOCK, GRID, Special
from cuq_lsp.kernel.origin import Lowered
from cuq_lsp.kernel.simplify import simplify
from cuq_lsp.kernel.simplify.mbarriers import apart_from_mbarriers
from cuq_lsp.kernel.stmt import Assume
from cuq_lsp.lower import Lowerer
from cuq_lsp.report.findings import Assumption
from cuq_lsp.rust import Comment, Compiled, KernelSource


@dataclass(frozen=True)
class Scenario:
    """One thing to search: a kernel, or a plain function beside one partner."""

    lowered: Lowered
    counts: ThroughFlag | None = None


@dataclass(frozen=True)
class Subject:
    compiled: Compiled
    source: KernelSource
    preconditions: Preconditions
    as_written: Lowered  # with no assumption
    general: Lowered  # with no size folded into it, so that other launches can be tried
    lowered: Lowered
    is_one_thread: bool  # a plain function that reads no thread index
    offers: Mapping[int, Assume]  # every overflow assumption that the lowering offered, by its register

    @cached_property
    def scenarios(self) -> list[Scenario]:
        if self.is_one_thread:
            return [Scenario(together, link) for together, link in partners(self.lowered)]
        return [Scenario(self.lowered)]

    def with_comments(self, bodies: Iterable[str], budget: Budget) -> "Subject":
        """As if these also stood above the kernel."""
        added = (Comment(f"// cuq: {body}", self.source.name_span, body, alone=True) for body in bodies)
        source = replace(self.source, comments=(*self.source.comments, *added))
        return _assumed(self.compiled, source, self.as_written, budget)

    def loosened(self, at_most: Mapping[Special, int], budget: Budget) -> Lowered:
        """With these sizes bounded rather than fixed."""
        return simplify(self.preconditions.loosened(at_most).imposed_on(self.general), budget)

    @property
    def launch(self) -> str:
        return "assuming a correct partner" if self.is_one_thread else self.preconditions.launch()

    @property
    def assumptions(self) -> tuple[Assumption, ...]:
        if self.is_one_thread:
            return (
                Assumption("a correct partner", "a plain function is one thread's code"),
                *self.preconditions.shown,
            )
        return self.preconditions.assumptions()


def prepare(compiled: Compiled, source: KernelSource, lowerer: Lowerer, budget: Budget) -> Subject:
    stated = for_lowering(source, partial(_definition, compiled))
    return _assumed(compiled, source, lowerer.lower(stated, budget), budget)


def _definition(compiled: Compiled, path: str) -> str | None:
    found = compiled.index.value(path)
    return found.value if found and found.kind == "const" else None


def _assumed(compiled: Compiled, source: KernelSource, as_written: Lowered, budget: Budget) -> Subject:
    """Takes comments first, then what the crate states, then what can be inferred."""

    def definition_of(path: str) -> str | None:
        preconditions.names_constants = True
        return _definition(compiled, path)

    general = as_written
    preconditions, reader = Preconditions(), ConditionReader(general, definition_of)
    declare(preconditions, source.comments, reader)
    adopt_statics(preconditions, general)
    is_one_thread = source.plain and not (axes_read(general.kernel.body) or needs_others(general.kernel.body))
    if is_one_thread:
        preconditions.sizes = dict.fromkeys(BLOCK + GRID, Size(1, "one thread"))
    else:
        adopt_contracts(preconditions, source, reader)
        adopt_launches(preconditions, source.launches)
        adopt_boxes(preconditions, source)
        adopt_cluster(preconditions, general.kernel)
        pin_unread_axes(preconditions, general, x_too=True)
    general = after_previous_grid(preconditions, reader.lowered)
    offers = overflow_offers(general.kernel.body)
    body = select_overflow_assumptions(preconditions.imposed_on(general), budget)
    general = replace(general, kernel=replace(general.kernel, body=body))
    general = assuming_elements(kept_within_slices(general, preconditions.conditions), preconditions.elements)
    general = assuming_sorted(general, preconditions.arrangements)
    lowered = simplify(preconditions.imposed_on(general), budget)
    if not is_one_thread:
        lowered = _infer(preconditions, lowered, budget)
    lowered = electing_first_lanes(preconditions, lowered, budget)
    lowered = with_one_allocating_warp(with_whole_warpgroups(lowered, preconditions), preconditions)
    lowered = apart_from_mbarriers(lowered, budget)
    return Subject(compiled, source, preconditions, as_written, general, lowered, is_one_thread, offers)


def _infer(preconditions: Preconditions, lowered: Lowered, budget: Budget) -> Lowered:
    settled = len(preconditions.sizes)
    # Reads whose value goes nowhere have now gone, as when a helper returns all three coordinates.
    pin_unread_axes(preconditions, lowered, x_too=False)
    pin_demanded_axes(preconditions, lowered.kernel)
    pin_counted_block(preconditions, lowered)
    pin_bounded_axes(preconditions, lowered)
    if len(preconditions.sizes) > settled:
        lowered = simplify(preconditions.imposed_on(lowered), budget)
    lowered = with_stated_counts(lowered, preconditions)
    require_whole_warps(preconditions, lowered)
    start_flags(preconditions, lowered)
    return preconditions.imposed_on(lowered)
