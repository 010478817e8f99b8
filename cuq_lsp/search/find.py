"""Searches for a violation, trying the cheapest sources of launches first."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from math import prod

from cuq_lsp.base.budget import Budget
from cuq_lsp.kernel.program import Kernel, Thread
from cuq_lsp.search.classify import classify
from cuq_lsp.search.hints import hinted
from cuq_lsp.search.launches.requirements import can_all_hold
from cuq_lsp.search.machine.codegen import TOO_DEEP, Detail, TooDeep
from cuq_lsp.search.machine.program import Trial, prepared
from cuq_lsp.search.machine.threads import RunOptions
from cuq_lsp.search.outcome import Effort, Explored, Filter, Hint, Ignore, Inconclusive, Outcome
from cuq_lsp.search.problem import SearchProblem
from cuq_lsp.search.schedules.explorer import Hit, replay
from cuq_lsp.search.schedules.thinning import search_thinned
from cuq_lsp.search.schedules.trial_search import StepBudget, TrialSearch
from cuq_lsp.search.shrink import shrink
from cuq_lsp.search.verdict import NO_MEMORY, conclude
from cuq_lsp.search.witness import Witness

_NOTHING = Ignore()
_NATURAL = {
    Effort.QUICK: StepBudget(16, first_look=36_000, per_execution=24_000, schedules=5_000, stale_reads=3_000),
    Effort.THOROUGH: StepBudget(
        120, first_look=150_000, per_execution=70_000, schedules=100_000, stale_reads=30_000
    ),
}
_HINTED = StepBudget(40, first_look=200_000, per_execution=600_000, schedules=10_000, stale_reads=10_000)
_THINNED = StepBudget(12, first_look=30_000, per_execution=8_000, schedules=50_000, stale_reads=10_000)
_EXTREMES = StepBudget(24, first_look=50_000, per_execution=25_000, schedules=40_000)
_MANY_BLOCKS = StepBudget(2, first_look=160_000, per_execution=300_000)
_LAST_RESORT = StepBudget(1, first_look=200_000, per_execution=1_200_000)
_MOST_ITERATIONS = {Effort.QUICK: 1_100, Effort.THOROUGH: 12_000}
_RLIMIT = 900_000
_HUGE_BUFFER = 2**48  # an index overflows only far into one


def find_violation(
    kernel: Kernel,
    budget: Budget,
    hints: Sequence[Hint] = (),
    effort: Effort = Effort.QUICK,
    ignore: Ignore = _NOTHING,
    counts: Filter | None = None,
) -> Outcome:
    """Looks for an execution that races or diverges. Only those races that `counts` accepts count."""
    if not can_all_hold(kernel.initially):
        return Inconclusive(NO_MEMORY)
    options = RunOptions(
        Detail.SKELETON if counts is None else Detail.EXACT,
        counts=lambda first, second: not ignore.covers(first, second),
        confirms=counts and (lambda record, culprits: counts(tuple(record.events), culprits)),
        most_iterations=_MOST_ITERATIONS[effort],
        budget=budget,
    )
    problem = SearchProblem.of(prepared(kernel), options)
    search = problem.search()
    try:
        hit = search.run(hinted(problem, hints), _HINTED) or search.run(
            problem.trials.natural(), _NATURAL[effort]
        )
        if hit is None and effort is Effort.THOROUGH:
            hit = _look_harder(problem, search)
    except TooDeep:
        return Inconclusive(TOO_DEEP)
    if hit is None:
        return conclude(problem.facts, search, must_finish=counts is None)
    return classify(problem, hit) or Inconclusive(
        "a violation appeared that could not be repeated", hit.sites[1]
    )


def find_fault(
    kernel: Kernel, sites: Collection[int], budget: Budget, effort: Effort
) -> Witness | Explored | Inconclusive:
    """Looks for a small execution in which the `Assert` at one of these sites fails. Races do not count."""
    options = RunOptions(
        Detail.SKELETON,
        counts=lambda first, _: first in sites,
        most_iterations=_MOST_ITERATIONS[effort],
        offset_limit=_HUGE_BUFFER,
        budget=budget,
    )
    problem = SearchProblem.of(prepared(kernel), options)
    hit = explore(problem, sites, (), effort)
    if not isinstance(hit, Hit):
        return hit
    problem = problem.only(hit.sites)
    witness = replay(problem.program, shrink(problem, hit), problem.options)
    return witness or Inconclusive("a violation appeared that could not be repeated", hit.sites[0])


def explore(
    problem: SearchProblem, sites: Collection[int], hints: Sequence[Hint], effort: Effort
) -> Hit | Explored | Inconclusive:
    """Looks for a fault that a single thread meets at one of these sites."""
    search = problem.search()
    try:
        hit = search.run(problem.trials.natural(), _NATURAL[Effort.QUICK])
        hit = hit or search.run(hinted(problem, hints), _HINTED)
        if hit is None and effort is Effort.THOROUGH:
            hit = (
                search.run(hinted(problem, problem.solver(_RLIMIT).reaching(sites)), _HINTED)
                or search.run(_last_thread(problem), _HINTED)
                or search.run(problem.trials.extremes(), _EXTREMES)
                or search.run(problem.trials.natural(), _NATURAL[effort])
            )
    except TooDeep:
        return Inconclusive(TOO_DEEP)
    if hit is None:
        outcome, reached = conclude(problem.facts, search, must_finish=True), search.coverage.reached
        unreached = tuple(site for site, bit in problem.facts.site_bits.items() if not reached & bit)
        return replace(outcome, unreached=unreached) if isinstance(outcome, Explored) else outcome
    return hit


def _last_thread(problem: SearchProblem) -> Iterator[Trial]:
    """In a large fixed launch an overrun comes at the very end, after more laps than the solver follows."""
    for trial in islice(problem.trials.natural(), 1):
        if not trial.is_whole:
            yield replace(trial, focus=(Thread(prod(trial.launch.grid) - 1, prod(trial.launch.block) - 1),))


def _look_harder(problem: SearchProblem, search: TrialSearch) -> Hit | None:
    return (
        search_thinned(search, problem.trials.natural(), _THINNED)
        or search.run(problem.trials.extremes(), _EXTREMES)
        or search.run(problem.trials.many_blocks(), _MANY_BLOCKS)
        or search.run(hinted(problem, _solved(problem, search)), _HINTED)
        or search.run(_last_resorts(problem, search), _LAST_RESORT)
    )


def _solved(problem: SearchProblem, search: TrialSearch) -> Iterator[Hint]:
    """The solver knows nothing of what atomics order, so with those it only helps to reach new code."""
    facts, coverage = problem.facts, search.coverage
    unreached = {stmt.site for stmt in coverage.unreached(facts)}
    if facts.has_schedules and coverage.finished and not unreached:
        return
    solver = problem.solver(_RLIMIT)
    if not coverage.finished:
        yield from (Hint(example.launch) for example in solver.examples())
    pairs = [pair for pair in solver.clashing_sites() if problem.options.counts(*pair)]
    yield from solver.suspects(pair for pair in pairs if not unreached.isdisjoint(pair))
    if not facts.has_schedules:
        yield from solver.suspects(pair for pair in pairs if unreached.isdisjoint(pair))
    yield from solver.reaching(stmt.site for stmt in search.coverage.unreached(facts))


def _last_resorts(problem: SearchProblem, search: TrialSearch) -> Iterator[Trial]:
    """One long run, if the others were cut short or lacked the blocks that their threads waited for."""
    coverage = search.coverage
    several = [each.coverage for each in search.explorers if prod(each.trial.launch.grid) > 1]
    too_heavy = all(each.cut_short == each.executions for each in several or [coverage])
    for trial in problem.trials.smallest(blocks=2):
        if problem.facts.has_schedules and not (coverage.finished or trial.is_whole):
            yield trial.widened()
        elif too_heavy:
            yield trial
