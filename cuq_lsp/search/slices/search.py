"""Finds, in slices of a kernel, the launches and threads that are worth a run of the whole kernel.

A violation in a slice is only a lead: it counts once the kernel itself has shown it.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache

from cuq_lsp.kernel.expr import Param
from cuq_lsp.kernel.program import Space
from cuq_lsp.kernel.stmt import MemoryStmt
from cuq_lsp.kernel.walk import target_of
from cuq_lsp.search.hints import hinted
from cuq_lsp.search.launches.inputs import Inputs
from cuq_lsp.search.machine.codegen import Detail
from cuq_lsp.search.machine.program import Program, Trial
from cuq_lsp.search.outcome import Hint
from cuq_lsp.search.problem import SearchProblem
from cuq_lsp.search.schedules.explorer import Hit
from cuq_lsp.search.schedules.trial_search import StepBudget, TrialSearch
from cuq_lsp.search.shrink import shrink
from cuq_lsp.search.slices.slicing import sliced

# For each slice.
_QUICK = StepBudget(6, first_look=12_000, per_execution=8_000)
_LATER_TRIPS = StepBudget(1, first_look=16_000, per_execution=16_000)
_THOROUGH = StepBudget(40, first_look=70_000, per_execution=25_000, schedules=5_000)
_WIDE = StepBudget(12, first_look=80_000, per_execution=25_000)
_SUGGESTED = StepBudget(24, first_look=100_000, per_execution=200_000, schedules=5_000)
_RLIMIT = 600_000
_LONG_RUN, _LONG_TO_REPLAY = 20_000, 50_000  # steps
_MOST_SLICES = 12
_MEETINGS = -1  # in place of a buffer


class Slices:
    """One for each buffer that could be raced on, and one for the meetings."""

    def __init__(self, problem: SearchProblem) -> None:
        self._problem = problem

    @property
    def need_whole_blocks(self) -> bool:
        """Whether one of them has threads hand each other values that steer them."""
        return any(map(_needs_whole_blocks, self._parts))

    def quick(self) -> Iterator[Trial]:
        """Leaves out those that need whole blocks, which are little shorter than the kernel."""
        for part in (each for each in self._parts if not _needs_whole_blocks(each)):
            yield from self._following(part, part.trials.small_first(), _QUICK)
            if part.facts.meetings:
                yield from self._following(part, part.trials.last_block(), _LATER_TRIPS)

    def thorough(self) -> Iterator[Trial]:
        for part in self._parts:
            trials = part.trials
            for source in (
                (trials.small_first, trials.last_block, trials.extremes) if part.facts.meetings else ()
            ):
                yield from self._lead(part, map(_thinned, source()), _THOROUGH)
            yield from self._lead(part, trials.small_first(), _THOROUGH)

    def wide(self) -> Iterator[Trial]:
        """A few threads of each of hundreds of blocks, for the buffers that blocks share."""
        facts = self._problem.facts
        for key, part in zip(self._keys, self._parts, strict=True) if not facts.has_schedules else ():
            if key != _MEETINGS and facts.kernel.buffers[key].space is Space.GLOBAL:
                yield from self._lead(part, map(_thinned, part.trials.wide()), _WIDE)

    def hinted(self, hints: Sequence[Hint]) -> Iterator[Trial]:
        for part in self._parts if hints else ():
            yield from self._following(part, hinted(part, hints))

    def solved(self, wanted: Callable[[int, int], bool]) -> Iterator[Trial]:
        """For the pairs of sites that are `wanted`."""
        for part in self._parts:
            for solver in part.solvers(_RLIMIT):
                pairs = (pair for pair in solver.clashing_sites() if wanted(*pair))
                yield from self._following(part, hinted(part, solver.suspects(pairs)))

    def like(self, hit: Hit) -> Iterator[Trial]:
        """The least launch in which a slice shows a violation that took long to come about."""
        if hit.steps > _LONG_RUN and hit.trial.suspected is None:
            yield from self._following(
                self._part(self._key(hit.sites[0])).only(hit.sites), [self._focused(hit)]
            )

    def showing(self, hit: Hit) -> tuple[SearchProblem, Hit] | None:
        """The violation in a slice, if it took long to come about and the slice shows it too."""
        if hit.steps > _LONG_RUN and self._problem.options.confirms is None:
            part = self._part(self._key(hit.sites[0]))
            if found := part.only(hit.sites).search().run([self._focused(hit)], _SUGGESTED):
                return part, found
        return None

    def shortened(self, hit: Hit) -> Hit:
        """A long execution with 0 for each argument that only sets how much other work there is."""
        problem = self._problem.only(hit.sites)
        if hit.steps > _LONG_TO_REPLAY:
            bearing = self._part(self._key(hit.sites[0])).inputs.sizes
            for index in (index for index in problem.inputs.sizes if index not in bearing):
                launch = problem.requirements.moved(hit.trial.launch, {Param(index): 0})
                trials = [replace(hit.trial, launch=launch)] if problem.requirements.admits(launch) else []
                hit = problem.search().run(trials, StepBudget(1, hit.steps // 2, hit.steps // 2)) or hit
        return hit

    def reaching(self, search: TrialSearch) -> Iterator[Trial]:
        """For the accesses that have still not run in `search`. The last tend to bring the others."""
        facts = self._problem.facts
        for key in dict.fromkeys(stmt.access.buffer for stmt in search.coverage.unreached(facts)):
            sites = (
                stmt.site
                for stmt in reversed(facts.contested)
                if stmt.access.buffer == key and not search.coverage.reached & facts.site_bits[stmt.site]
            )
            yield from hinted(self._problem, self._part(key).solver(_RLIMIT).reaching(sites))

    @cached_property
    def _parts(self) -> list[SearchProblem]:
        return [self._part(key) for key in self._keys]

    @cached_property
    def _keys(self) -> list[int]:
        facts = self._problem.facts
        uses = enumerate(facts.uses)
        buffers = (at for at, use in uses if use.contested and (use.has_plain or not use.mutually_strong))
        return [*buffers, *([_MEETINGS] * bool(facts.meetings))][:_MOST_SLICES]

    def _part(self, key: int) -> SearchProblem:
        whole = self._problem.options
        options = replace(
            whole,
            detail=Detail.SKELETON,
            counts=lambda first, second: self._key(first) == key and whole.counts(first, second),
            confirms=None,
            guesses=True,
        )
        program = _slice_of(self._problem.program, key)
        return SearchProblem(program, Inputs(program.facts), self._problem.requirements, options)

    def _key(self, site: int) -> int:
        stmt = self._problem.facts.sites[site]
        return stmt.access.buffer if isinstance(stmt, MemoryStmt) else _MEETINGS

    def _following(
        self, part: SearchProblem, trials: Iterable[Trial], allowance: StepBudget = _SUGGESTED
    ) -> Iterator[Trial]:
        """Two threads alone show their violation, unless it rests on values that others hand them."""
        is_thinned = bool(part.facts.meetings) and not _needs_whole_blocks(part)
        return self._lead(part, map(_thinned, trials) if is_thinned else trials, allowance)

    def _lead(self, part: SearchProblem, trials: Iterable[Trial], allowance: StepBudget) -> Iterator[Trial]:
        if hit := part.search().run(trials, allowance):
            trial = self._focused(shrink(part.only(hit.sites), hit))
            patterns = {**self._problem.inputs.usual_filling, **trial.patterns}
            yield replace(trial, patterns=patterns, suspected=hit.sites[1])

    def _focused(self, hit: Hit) -> Trial:
        """With atomics to wait on, any thread of the trial may have a part to play."""
        focus = hit.trial.focus if self._problem.facts.has_schedules else hit.threads
        return replace(hit.trial, focus=focus, is_thinned=False)


@lru_cache(maxsize=2 * _MOST_SLICES)
def _slice_of(program: Program, key: int) -> Program:
    facts = program.facts
    accesses = (stmt for stmt in facts.accesses if stmt.access.buffer == key)
    return Program(sliced(facts, facts.meetings if key == _MEETINGS else accesses))


def _needs_whole_blocks(part: SearchProblem) -> bool:
    facts = part.facts
    received = map(target_of, (*facts.contested, *facts.meetings))
    return bool(facts.meetings) and not facts.steering.values.isdisjoint(received)


def _thinned(trial: Trial) -> Trial:
    return replace(trial, is_thinned=True)
