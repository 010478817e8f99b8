"""Infers a certificate's outline: invariants, uniform values, and the barriers that two threads share."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, reduce
from operator import or_

from cuq_lsp.coq.data import Node
from cuq_lsp.kernel import stmt as s
from cuq_lsp.kernel.stmt import MemoryStmt
from cuq_lsp.kernel.walk import bodies, by_site, enclosing, ends_in_jump, statements
from cuq_lsp.prove.arith.terms import Term
from cuq_lsp.prove.phases.broadcasts import broadcasts
from cuq_lsp.prove.phases.context import ProofContext
from cuq_lsp.prove.phases.families import FamilyFinder
from cuq_lsp.prove.phases.generator import Description, LoopHint, before, now
from cuq_lsp.prove.phases.invariants import infer_invariants
from cuq_lsp.prove.phases.regions import Owner, find_regions
from cuq_lsp.prove.phases.snapshots import Snapshots, agreeing, guess_snapshots
from cuq_lsp.prove.phases.symbolic_state import ghost_key, register_key
from cuq_lsp.prove.phases.thread_classes import thread_classes
from cuq_lsp.prove.phases.views import (
    BLOCK_ARRIVALS,
    PHASE_NUMBER,
    UNSETTLED,
    WROTE_SHARED,
    Outline,
    Plan,
    UniformLoad,
    View,
    last_offset,
    last_value,
    slot,
)


def infer_outline(context: ProofContext) -> Outline:
    return Planner(context).outline()


def infer_convergence(context: ProofContext) -> Plan:
    """The part of an outline that rules out divergence."""
    return Planner(context).converging() if context.relevance.meetings else empty_plan(context)


def empty_plan(context: ProofContext) -> Plan:
    """Follows nothing."""
    return Plan((), (View(frozenset(), {loop.site: LoopHint() for loop in context.relevance.loops}),))


class Planner:
    def __init__(self, context: ProofContext) -> None:
        self._context, self._relevance = context, context.relevance
        self._hints = infer_invariants(context)
        announced = broadcasts(context, lambda uniform: self._view({}, frozenset(), (uniform,)))
        self._uniform_loads = (*map(UniformLoad, self._relevance.loads_of_constants()), *announced)
        self.plain = self._view({}, frozenset(), self._uniform_loads)
        self._views: dict[tuple[frozenset[int], tuple[Term, ...]], View] = {}

    @cached_property
    def _guesses(self) -> Snapshots:
        return guess_snapshots(self._context, self.plain, self._relevance.essential)

    def outline(self) -> Outline:
        meetings = self._relevance.meetings
        syncs = [each for each in meetings if each.mask is None or each.collective is s.Collective.SYNC]
        ordering = self.plan(syncs)
        settled = [
            self._with_early_returns(view, self._context.placing(ordering.classes, level))
            for level, view in enumerate(ordering.views)
        ]
        converging = self.converging()
        per_thread = self._regions(Owner.THREAD, ())
        per_block = self._regions(Owner.BLOCK, per_thread)
        context, ordering = self._context, replace(ordering, views=tuple(settled))
        finder = FamilyFinder(context.kernel, context.pairs, context.solver.is_refuted)
        families = tuple(finder.families(self._contested(per_thread)))
        return Outline(self.plain, per_thread, per_block, families, ordering, converging)

    def converging(self) -> Plan:
        meetings = self._relevance.meetings
        return self.plan(meetings) if meetings else empty_plan(self._context)

    def _regions(self, owner: Owner, settled: Container[int]) -> dict[int, int]:
        context, contested = self._context, self._contested(settled)
        return find_regions(context.kernel, context.pairs, owner, contested, context.solver.is_refuted)

    def _contested(self, settled: Container[int]) -> list[Description]:
        return [
            step
            for step in self._context.describe(self.plain).steps
            if isinstance(step.statement, MemoryStmt)
            and step.statement.site in self._relevance.contested
            and step.statement.access.buffer not in settled
        ]

    def plan(self, meetings: Sequence[s.Meet]) -> Plan:
        found = thread_classes(self._context, self.plain, meetings)
        placings = (self._context.placing(found.classes, level) for level in range(len(found.boundaries)))
        return Plan(found.classes, tuple(map(self._agreeing_view, found.boundaries, placings)))

    def _agreeing_view(self, boundaries: frozenset[int], placing: tuple[Term, ...]) -> View:
        if boundaries and (boundaries, placing) not in self._views:
            guesses = {site: self._guesses[site] for site in sorted(boundaries)}
            self._views[boundaries, placing] = agreeing(
                self._context,
                guesses,
                lambda saved: self._view(saved, self._relevance.harmless, self._uniform_loads),
                placing,
            )
        return self._views[boundaries, placing] if boundaries else self.plain

    def _with_early_returns(self, view: View, placing: tuple[Term, ...]) -> View:
        """Exposes the accesses before each return that may leave the other thread to go on alone."""
        goals = self._context.obligations(view, placing).returns()
        early = [goal.steps[0] for goal in goals if not isinstance(self._context.solver.refute(goal), Node)]
        exposed = {site for step in early for site in self._accesses_before(step, view)}
        return self._view(view.boundaries, view.exposed | exposed, self._uniform_loads) if exposed else view

    def _accesses_before(self, returning: Description, view: View) -> Iterator[int]:
        """Those that may lead to the return without a boundary, going by the order of the text."""
        steps = self._context.describe(view).steps
        looped = {id(stmt) for loop in self._relevance.loops for stmt in statements(loop.body)}
        obligations, position = self._context.obligations(view, ()), steps.index(returning)
        for at, step in enumerate(steps):
            precedes = at < position or id(step.statement) in looped
            if (
                isinstance(step.statement, MemoryStmt)
                and precedes
                and obligations.may_share_phase(step, returning)
            ):
                yield step.statement.site

    def _view(
        self, boundaries: Snapshots, exposed: frozenset[int], uniform_loads: tuple[UniformLoad, ...]
    ) -> View:
        view = View(frozenset(), {}, uniform_loads, boundaries, exposed, self._context.kernel.arrangements)
        ghosts = [
            ghost(uniform.load.site) for uniform in uniform_loads for ghost in (last_offset, last_value)
        ]
        if any(uniform.broadcast for uniform in uniform_loads):
            ghosts += [BLOCK_ARRIVALS, WROTE_SHARED]
        if boundaries:
            ghosts += [UNSETTLED, *map(slot, view.slots)]
        if exposed & self._relevance.contested:
            ghosts.append(PHASE_NUMBER)
        followed = frozenset((*map(register_key, self._relevance.followed), *map(ghost_key, ghosts)))
        return self.with_hints(replace(view, followed=followed))

    def with_hints(self, view: View) -> View:
        """The invariants of the registers, and what the view's ghosts add to each loop."""
        hints = dict(self._hints)
        for loop in self._relevance.loops:
            hints[loop.site] = self._with_ghosts(hints[loop.site], loop, view)
        return replace(view, hints=hints)

    def _with_ghosts(self, hint: LoopHint, loop: s.Loop, view: View) -> LoopHint:
        formulas, inside = self._context.formulas, list(statements(loop.body))
        updates = (view.update(self._context.kernel, formulas, stmt) for stmt in inside)
        changing = view.followed & {ghost_key(ghost) for update in updates for ghost in update}
        counts = (key for key in map(ghost_key, (PHASE_NUMBER, BLOCK_ARRIVALS)) if key in changing)
        counting = [before(formulas, key) <= now(formulas, key) for key in counts]
        looks_back = hint.looks_back or any(map(view.is_boundary, inside))
        invariants = (*hint.invariants, *counting, *self._last_boundary(loop, view))
        return LoopHint(hint.changing | changing, invariants, looks_back, hint.carried)

    def _last_boundary(self, loop: s.Loop, view: View) -> Iterator[Term]:
        """A look at the last trip does not tell it where a trip may pass none."""
        formulas, key = self._context.formulas, ghost_key(slot(1))
        around = (loop, *enclosing(self._context.kernel.body, loop.site))
        if any(isinstance(each, s.Loop) and _may_skip_boundaries(each, view) for each in around):
            sites = (formulas.make(site + 1) for site in by_site(loop.body) if site in view.boundaries)
            if len(values := [before(formulas, key), *sites]) > 1:
                yield reduce(or_, map(now(formulas, key).eq, values))


def _may_skip_boundaries(loop: s.Loop, view: View) -> bool:
    """All that it has stand in inner loops or in branches that join again."""
    forks = tuple(
        each
        for each in statements(loop.body)
        if isinstance(each, s.Loop) or (isinstance(each, s.If) and not any(map(ends_in_jump, bodies(each))))
    )
    boundaries = by_site(loop.body).keys() & view.boundaries.keys()
    return bool(boundaries) and boundaries <= by_site(forks).keys()
