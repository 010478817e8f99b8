"""Infers a certificate's outline: the views of the threads, and which pairs of threads each one serves."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from cuq_lsp.arith.terms import Term
from cuq_lsp.coq.data import Node
from cuq_lsp.kernel import stmt as s
from cuq_lsp.kernel.walk import statements
from cuq_lsp.prove.broadcasts import broadcasts
from cuq_lsp.prove.generator import Description, LoopHint, before, now
from cuq_lsp.prove.invariants import infer_invariants
from cuq_lsp.prove.knowledge import ghost_key, register_key
from cuq_lsp.prove.levels import levels
from cuq_lsp.prove.obligations import Accessing
from cuq_lsp.prove.snapshots import Snapshots, agreeing, guess_snapshots
from cuq_lsp.prove.territories import find_territories
from cuq_lsp.prove.views import (
    BLOCK_ARRIVALS,
    TICK_COUNT,
    UNSETTLED,
    WROTE_SHARED,
    Outline,
    Plan,
    SteadyLoad,
    View,
    last_offset,
    last_value,
    slot,
)
from cuq_lsp.prove.workbench import Workbench


def infer_outline(bench: Workbench) -> Outline:
    return _Planner(bench).outline()


class _Planner:
    def __init__(self, bench: Workbench) -> None:
        self._bench, self._relevance = bench, bench.relevance
        self._hints = infer_invariants(bench)
        announced = broadcasts(bench, lambda steady: self._view({}, frozenset(), (steady,)))
        self._stable = (*map(SteadyLoad, self._relevance.loads_of_constants()), *announced)
        self._plain = self._view({}, frozenset(), self._stable)
        self._guesses = guess_snapshots(bench, self._plain, self._relevance.essential)
        self._views: dict[tuple[frozenset[int], tuple[Term, ...]], View] = {}

    def outline(self) -> Outline:
        meetings = self._relevance.meetings
        syncs = [each for each in meetings if each.mask is None or each.collective is s.Collective.SYNC]
        ordering = self._plan(syncs)
        settled = (
            self._with_early_returns(view, self._bench.placing(ordering.classes, level))
            for level, view in enumerate(ordering.views)
        )
        converging = self._plan(meetings) if meetings else Plan((), (View(frozenset(), self._no_hints()),))
        bench, steps = self._bench, self._bench.describe(self._plain).steps
        contested = [
            step
            for step in steps
            if isinstance(step.statement, Accessing) and step.statement.site in self._relevance.contested
        ]
        territories = find_territories(bench.kernel, bench.pairs, contested, bench.solver.is_refuted)
        return Outline(self._plain, territories, replace(ordering, views=tuple(settled)), converging)

    def _plan(self, meetings: Sequence[s.Meet]) -> Plan:
        found = levels(self._bench, self._plain, meetings)
        placings = (self._bench.placing(found.classes, level) for level in range(len(found.ticks)))
        return Plan(found.classes, tuple(map(self._agreeing_view, found.ticks, placings)))

    def _agreeing_view(self, ticks: frozenset[int], placing: tuple[Term, ...]) -> View:
        if ticks and (ticks, placing) not in self._views:
            guesses = {site: self._guesses[site] for site in sorted(ticks)}
            self._views[ticks, placing] = agreeing(
                self._bench,
                guesses,
                lambda saved: self._view(saved, self._relevance.harmless, self._stable),
                placing,
            )
        return self._views[ticks, placing] if ticks else self._plain

    def _with_early_returns(self, view: View, placing: tuple[Term, ...]) -> View:
        """Exposes the accesses before each return that may leave the other thread to go on alone."""
        goals = self._bench.obligations(view, placing).returns()
        early = [goal.steps[0] for goal in goals if not isinstance(self._bench.solver.refute(goal), Node)]
        exposed = {site for step in early for site in self._accesses_before(step, view)}
        return self._view(view.ticks, view.exposed | exposed, self._stable) if exposed else view

    def _accesses_before(self, returning: Description, view: View) -> Iterator[int]:
        """Those that may lead to the return without a tick, going by the order of the text."""
        steps = self._bench.describe(view).steps
        looped = {id(stmt) for loop in self._relevance.loops for stmt in statements(loop.body)}
        obligations, position = self._bench.obligations(view, ()), steps.index(returning)
        for at, step in enumerate(steps):
            precedes = at < position or id(step.statement) in looped
            if (
                isinstance(step.statement, Accessing)
                and precedes
                and obligations.may_share_phase(step, returning)
            ):
                yield step.statement.site

    def _view(self, ticks: Snapshots, exposed: frozenset[int], stable: tuple[SteadyLoad, ...]) -> View:
        view = View(frozenset(), {}, stable, ticks, exposed)
        ghosts = [ghost(steady.load.site) for steady in stable for ghost in (last_offset, last_value)]
        if any(steady.broadcast for steady in stable):
            ghosts += [BLOCK_ARRIVALS, WROTE_SHARED]
        if ticks:
            ghosts += [UNSETTLED, *map(slot, view.slots)]
        if exposed & self._relevance.contested:
            ghosts.append(TICK_COUNT)
        followed = frozenset((*map(register_key, self._relevance.followed), *map(ghost_key, ghosts)))
        view = replace(view, followed=followed)
        hints = dict(self._hints)
        for loop in self._relevance.loops:
            hints[loop.site] = self._with_ghosts(hints[loop.site], loop, view)
        return replace(view, hints=hints)

    def _with_ghosts(self, hint: LoopHint, loop: s.Loop, view: View) -> LoopHint:
        formulas, inside = self._bench.formulas, list(statements(loop.body))
        updates = (view.update(self._bench.kernel, formulas, stmt) for stmt in inside)
        changing = view.followed & {ghost_key(ghost) for update in updates for ghost in update}
        counts = (key for key in map(ghost_key, (TICK_COUNT, BLOCK_ARRIVALS)) if key in changing)
        counting = [before(formulas, key) <= now(formulas, key) for key in counts]
        looks_back = hint.looks_back or any(map(view.is_tick, inside))
        return LoopHint(hint.changing | changing, (*hint.invariants, *counting), looks_back, hint.carried)

    def _no_hints(self) -> dict[int, LoopHint]:
        return dict.fromkeys(self._hints, LoopHint())
