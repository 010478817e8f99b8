"""Decides whether a violation is an error, or a warning that names what it needs."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from math import prod

from cuq_lsp.kernel.dataflow import Source
from cuq_lsp.kernel.expr import Binary, Op, Special
from cuq_lsp.kernel.program import Thread
from cuq_lsp.kernel.stmt import Havoc, Store
from cuq_lsp.kernel.walk import subexpressions
from cuq_lsp.search.hints import hinted
from cuq_lsp.search.launches import constants
from cuq_lsp.search.machine.codegen import Detail
from cuq_lsp.search.machine.contents import RISING
from cuq_lsp.search.machine.program import Trial, launched
from cuq_lsp.search.machine.record import Record
from cuq_lsp.search.machine.static_facts import StaticFacts
from cuq_lsp.search.outcome import Condition, Found, Need
from cuq_lsp.search.preconditions import Precondition, PreconditionCandidates
from cuq_lsp.search.problem import SearchProblem
from cuq_lsp.search.schedules.explorer import Hit, replay
from cuq_lsp.search.schedules.trial_search import StepBudget, TrialSearch
from cuq_lsp.search.shrink import shrink
from cuq_lsp.search.slices.search import Slices
from cuq_lsp.search.witness import Act, Event, Violation, Witness

_UNDER_A_PRECONDITION = StepBudget(
    20, first_look=70_000, per_execution=40_000, schedules=10_000, stale_reads=3_000
)
_STEPS_FOR_UNLIKE_WRITES = 70_000
_STEPS_FOR_PRECONDITIONS = 600_000
_MOST_PARTIAL_PRECONDITIONS = 3
_RLIMIT, _RLIMIT_IN_A_SLICE = 100_000, 600_000
_SMALL = 16
_LARGEST_ARGUMENT = 2**24


def classify(
    problem: SearchProblem,
    hit: Hit,
    candidates: type[PreconditionCandidates] = PreconditionCandidates,
    look_further: bool = True,
) -> Found | None:
    """Prefers a violation that needs nothing, if one turns up. None if the hit does not replay."""
    slices = Slices(problem)
    in_slice = slices.showing(hit) if hit.violation is Violation.RACE else None
    shorter = slices.shortened(hit) if in_slice else hit
    is_natural = shorter is hit  # work that is left out leaves its results alike
    hit, witness = _shrunk(problem, shorter)
    if witness is None:
        return None
    if in_slice:
        condition, other = _precondition(*in_slice, candidates(problem, witness), in_slice=True)
    else:
        condition, other = _precondition(problem, hit, candidates(problem, witness))
    if condition is None and is_natural and _writes_one_value(problem.facts, witness):
        unlike = _without_alike_writes(problem)
        steps = max(_STEPS_FOR_UNLIKE_WRITES, 4 * hit.steps)
        other = unlike.search().run(_with_distinct_data(problem, hit.trial), StepBudget(8, steps // 2, steps))
        if other is not None and _same_sites(other, hit):
            return Found(_shrunk(unlike, other)[1] or witness)
        condition = Condition(Need.SAME_VALUE)
    if other is not None and look_further:
        better = classify(problem, other, candidates, look_further=False)
        if better is not None and better.condition is None:
            return better
    return Found(witness, condition)


def _shrunk(problem: SearchProblem, hit: Hit) -> tuple[Hit, Witness | None]:
    problem = problem.only(hit.sites)
    hit = shrink(problem, hit)
    return hit, replay(problem.program, hit, problem.options)


def _precondition(
    problem: SearchProblem, hit: Hit, candidates: PreconditionCandidates, in_slice: bool = False
) -> tuple[Condition | None, Hit | None]:
    """What the hit needs, and another violation that is there even without that.

    A slice has one buffer, and any race on it counts as the same.
    """
    partial: list[tuple[Precondition, Hit]] = []
    left = _STEPS_FOR_PRECONDITIONS
    guarded = constants.guarded(problem.facts)
    for precondition in (each for each in candidates if not _defeats_a_guard(each, guarded)):
        attempt = _Attempt(problem, precondition, hit, in_slice)
        if attempt.prevents:
            return precondition.condition, None
        if attempt.found is not None and not (in_slice or _same_sites(attempt.found, hit)):
            partial.append((precondition, attempt.found))
        if (left := left - attempt.steps) <= 0:
            break
    for precondition, other in partial[:_MOST_PARTIAL_PRECONDITIONS]:
        if _Attempt(problem.only(hit.sites), precondition, hit).prevents:
            return precondition.condition, other
    return None, None


def _defeats_a_guard(precondition: Precondition, guarded: set[Source]) -> bool:
    """A kernel that compares an index with an argument is meant for launches that reach past it."""
    match precondition.requires:
        case [Binary(Op.LE, bound, argument)]:
            return argument in guarded and any(isinstance(part, Special) for part in subexpressions(bound))
    return False


class _Attempt:
    """A search under one precondition."""

    def __init__(
        self, problem: SearchProblem, precondition: Precondition, hit: Hit, in_slice: bool = False
    ) -> None:
        self._problem = problem = problem.under(*precondition.requires)
        self._precondition = precondition
        self._hit = hit
        search, budget = problem.search(), _UNDER_A_PRECONDITION
        if hit.violation is Violation.AFTER_EXIT:  # only a run to the end can show it, or its absence
            budget = replace(budget, per_execution=max(budget.per_execution, 3 * hit.steps))
        self.found = search.run(chain(self._near(), problem.trials.natural(precondition.fillings)), budget)
        has_work = self.found is None and self._leaves_work(search)
        if has_work and precondition.requires and self._is_far():
            self.found = search.run(self._solved(in_slice), _UNDER_A_PRECONDITION)
        self.prevents = has_work and self.found is None
        self.steps = search.steps

    def _near(self) -> Iterator[Trial]:
        """The trial that showed the violation, changed no more than the precondition demands."""
        trial, fillings, fit = self._hit.trial, self._precondition.fillings, self._problem.requirements.fit
        launch = fit(replace(trial.launch, memory=()) if fillings else trial.launch)
        if launch is None:
            return
        for filling in fillings or [trial.patterns]:
            yield Trial(launch, filling, launched(trial.focus, launch))
        # Smaller blocks prevent nothing if it merely takes more of them to show the same race.
        sizes = zip(trial.launch.grid, trial.launch.block, launch.block, strict=True)
        x, y, z = (-(-blocks * before // after) for blocks, before, after in sizes)
        wider = fit(replace(launch, grid=(x, y, z)))
        if wider is not None and prod(wider.block) < prod(trial.launch.block):
            indices = (thread.block * prod(trial.launch.block) + thread.rank for thread in trial.focus)
            focus = tuple(Thread(*divmod(index, prod(wider.block))) for index in indices)
            yield Trial(wider, trial.patterns, launched(focus, wider))

    def _leaves_work(self, search: TrialSearch) -> bool:
        """A precondition that works by leaving the threads nothing to do is none."""
        coverage = search.coverage
        first, second = (self._problem.facts.site_bits[site] for site in self._hit.sites)
        if self._precondition.condition.need is Need.LAUNCH or self._hit.violation is Violation.AFTER_EXIT:
            return bool(coverage.finished and coverage.reached & (first | second))
        return bool(coverage.finished) and coverage.has_pair(first, second)

    def _is_far(self) -> bool:
        """Whether small natural launches might miss the violation once the precondition has moved it."""
        launch = self._hit.trial.launch
        sizes = [launch.arguments[index] for index in self._problem.inputs.sizes]
        return not self._problem.facts.has_schedules and max(*launch.block, *launch.grid, *sizes) > _SMALL

    def _solved(self, in_slice: bool) -> Iterator[Trial]:
        """A zero or a huge argument would need a precondition of its own."""
        ordinary = (
            hint
            for solver in self._problem.solvers(_RLIMIT_IN_A_SLICE if in_slice else _RLIMIT)
            for hint in solver.suspects(solver.clashing_sites() if in_slice else [self._hit.sites])
            if all(
                0 < hint.launch.arguments[index] <= _LARGEST_ARGUMENT for index in self._problem.inputs.sizes
            )
        )
        return hinted(self._problem, ordinary)


def _writes_one_value(facts: StaticFacts, witness: Witness) -> bool:
    """Values that a `Havoc` made only look alike."""
    first, second = (witness.events[position] for position in witness.culprits)
    stores = (facts.sites[event.site] for event in (first, second))
    sources = facts.flow.behind(*(stmt.value for stmt in stores if isinstance(stmt, Store)))
    is_guessed = any(isinstance(stmt, Havoc) and stmt.target in sources for stmt in facts.statements)
    return _are_alike_writes(first, second) and not is_guessed


def _without_alike_writes(problem: SearchProblem) -> SearchProblem:
    earlier = problem.options.confirms

    def confirms(record: Record, culprits: tuple[int, int]) -> bool:
        alike = _are_alike_writes(*(record.events[position] for position in culprits))
        return not alike and (earlier is None or earlier(record, culprits))

    return replace(problem, options=replace(problem.options, detail=Detail.EXACT, confirms=confirms))


def _with_distinct_data(problem: SearchProblem, first: Trial) -> Iterator[Trial]:
    facts = problem.facts
    data = {buffer: RISING for buffer in range(len(facts.uses)) if buffer not in facts.flags}
    yield replace(first, launch=replace(first.launch, memory=()), patterns=data)
    for trial in chain([first], problem.trials.natural()):
        yield replace(trial, patterns={**data, **trial.patterns})


def _are_alike_writes(first: Event, second: Event) -> bool:
    return (
        first is not second
        and first.act is second.act is Act.STORE
        and first.offset == second.offset
        and first.written == second.written
    )


def _same_sites(one: Hit, other: Hit) -> bool:
    return set(one.sites) == set(other.sites)
