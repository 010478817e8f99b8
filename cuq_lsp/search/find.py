"""Searches for a violation, trying the cheapest sources of launches first."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from math import prod

from cuq_lsp.base.budget import Budget
from cuq_lsp.kernel.program import Kernel, Thread
from cuq_lsp.kernel.stmt import Store
from cuq_lsp.search.classify import classify
from cuq_lsp.search.hints import hinted
from cuq_lsp.search.launches.requirements import can_all_hold
from cuq_lsp.search.machine.codegen import TOO_DEEP, Detail, TooDeep
from cuq_lsp.search.machine.program import Trial, prepared
from cuq_lsp.search.machine.threads import RunOptions
from cuq_lsp.search.outcome import Effort, Explored, Filter, Found, Hint, Ignore, Inconclusive, Outcome
from cuq_lsp.search.problem import SearchProblem
from cuq_lsp.search.schedules.explorer import Hit, replay
from cuq_lsp.search.schedules.thinning import search_thinned
from cuq_lsp.search.schedules.trial_search import StepBudget, TrialSearch
from cuq_lsp.search.shrink import shrink
from cuq_lsp.search.slices.search import Slices
from cuq_lsp.search.verdict import NO_MEMORY, conclude
from cuq_lsp.search.witness import Witness

_NOTHING = Ignore()
_NOT_REPEATED = "a violation appeared that could not be repeated"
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
_SHORT_HINTED = replace(_HINTED, first_look=120_000, per_execution=40_000)
_LEADS = StepBudget(6, first_look=1_200_000, per_execution=1_200_000, schedules=10_000, stale_reads=10_000)
_REACHING = StepBudget(40, first_look=1_000_000, per_execution=600_000, schedules=10_000)
_PIPELINES = {
    Effort.QUICK: StepBudget(5, first_look=80_000, per_execution=40_000, schedules=50_000),
    Effort.THOROUGH: StepBudget(24, first_look=900_000, per_execution=900_000, schedules=150_000),
}
_STEPS_PER_ACCESS, _STEPS_FOR_A_PROTOCOL, _LONGEST_QUICK_RUN = 1_500, 80_000, 300_000
_TRIALS_PER_ARGUMENT = 16  # past the second: each is tried as the odd one out
_MOST_ITERATIONS = {Effort.QUICK: 1_100, Effort.THOROUGH: 12_000}
_RLIMIT = 900_000
_HUGE_BUFFER = 2**48  # an index overflows only far into one


@dataclass(frozen=True)
class Located:
    """A violation as the search met it: not yet shrunk, recorded or classified, which takes far longer."""

    hit: Hit
    effort: Effort


def find_violation(
    kernel: Kernel,
    budget: Budget,
    hints: Sequence[Hint] = (),
    effort: Effort = Effort.QUICK,
    ignore: Ignore = _NOTHING,
    counts: Filter | None = None,
) -> Outcome:
    """Looks for an execution that races or diverges. Only those races that `counts` accepts count."""
    outcome = locate(kernel, budget, hints, effort, ignore, counts)
    return explain(kernel, budget, outcome, ignore, counts) if isinstance(outcome, Located) else outcome


def locate(
    kernel: Kernel,
    budget: Budget,
    hints: Sequence[Hint],
    effort: Effort,
    ignore: Ignore,
    counts: Filter | None,
) -> Located | Explored | Inconclusive:
    if not can_all_hold(kernel.initially):
        return Inconclusive(NO_MEMORY)
    problem = _race_problem(kernel, budget, effort, ignore, counts)
    search = problem.search()
    try:
        hit = _look(problem, search, hints, effort)
        if hit is None and effort is Effort.THOROUGH:
            hit = _look_harder(problem, search)
    except TooDeep:
        return Inconclusive(TOO_DEEP)
    return Located(hit, effort) if hit else conclude(problem.facts, search, must_finish=counts is None)


def explain(
    kernel: Kernel, budget: Budget, located: Located, ignore: Ignore, counts: Filter | None
) -> Found | Inconclusive:
    problem, hit = _race_problem(kernel, budget, located.effort, ignore, counts), located.hit
    smaller = problem.search().run(Slices(problem).like(hit), _LEADS) if counts is None else None
    return classify(problem, smaller or hit) or Inconclusive(_NOT_REPEATED, hit.sites[1])


def _race_problem(
    kernel: Kernel, budget: Budget, effort: Effort, ignore: Ignore, counts: Filter | None
) -> SearchProblem:
    options = RunOptions(
        Detail.SKELETON if counts is None else Detail.EXACT,
        counts=lambda first, second: not ignore.covers(first, second),
        confirms=counts and (lambda record, culprits: counts(tuple(record.events), culprits)),
        most_iterations=_MOST_ITERATIONS[effort],
        budget=budget,
    )
    return SearchProblem.of(prepared(kernel), options)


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
    return witness or Inconclusive(_NOT_REPEATED, hit.sites[0])


def explore(
    problem: SearchProblem, sites: Collection[int], hints: Sequence[Hint], effort: Effort
) -> Hit | Explored | Inconclusive:
    """Looks for a fault that a single thread meets at one of these sites."""
    search = problem.search()
    try:
        hit = search.run(problem.trials.natural(), _NATURAL[Effort.QUICK])
        hit = hit or search.run(hinted(problem, hints), _HINTED)
        hit = hit or search.run(problem.trials.pipelines(), _PIPELINES[Effort.QUICK])
        if hit is None and effort is Effort.THOROUGH:
            solved = (hint for solver in problem.solvers(_RLIMIT) for hint in solver.reaching(sites))
            hit = (
                search.run(hinted(problem, solved), _HINTED)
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


def _look(problem: SearchProblem, search: TrialSearch, hints: Sequence[Hint], effort: Effort) -> Hit | None:
    """Where runs take too long, they are made only where a slice of the kernel shows a violation."""
    if problem.options.confirms is not None:  # a slice has not the events that it asks about
        hit = search.run(hinted(problem, hints), _HINTED)
        return hit or search.run(problem.trials.natural(), _NATURAL[effort])
    slices = Slices(problem)
    if hit := search.run(hinted(problem, hints), _SHORT_HINTED):
        return hit
    long_hints = hints if search.coverage.cut_short else ()
    if hit := search.run(problem.trials.pipelines(), _PIPELINES[effort]):
        return hit
    natural = problem.search()
    trials = _NATURAL[effort].trials + _TRIALS_PER_ARGUMENT * max(0, len(problem.inputs.sizes) - 2)
    if hit := natural.run(problem.trials.natural(), replace(_NATURAL[effort], trials=trials)):
        return hit
    search.explorers += natural.explorers
    leads = (slices.quick if effort is Effort.QUICK else slices.thorough)() if natural.is_starved else ()
    hit = search.run(chain(leads, slices.hinted(long_hints)), _LEADS)
    if hit is None and natural.is_starved and effort is Effort.QUICK and slices.need_whole_blocks:
        return _one_long_run(problem, search)
    return hit


def _one_long_run(problem: SearchProblem, search: TrialSearch) -> Hit | None:
    """The longer the proof will take, the more it pays to find the bug before it."""
    facts, trials = problem.facts, problem.trials
    steps = _STEPS_PER_ACCESS * len(facts.contested) + _STEPS_FOR_A_PROTOCOL * facts.has_schedules
    steps = min(steps, _LONGEST_QUICK_RUN)
    first = trials.smallest(blocks=2, size=3) if facts.has_schedules else trials.last_block()
    return search.run(first, StepBudget(1, steps, steps))


def _look_harder(problem: SearchProblem, search: TrialSearch) -> Hit | None:
    slices = Slices(problem)
    return (
        search_thinned(search, problem.trials.natural(), _THINNED)
        or search.run(problem.trials.extremes(), _EXTREMES)
        or search.run(problem.trials.many_blocks(), _MANY_BLOCKS)
        or search.run(slices.wide(), _LEADS)
        or search.run(slices.solved(_worth_solving(problem, search)), _LEADS)
        or search.run(_last_resorts(problem, search), _LAST_RESORT)
        or search.run(hinted(problem, _examples(problem, search)), _HINTED)
        or search.run(slices.reaching(search), _REACHING)
    )


def _worth_solving(problem: SearchProblem, search: TrialSearch) -> Callable[[int, int], bool]:
    """The solver knows nothing of what atomics order, which is seldom a buffer that nobody reads."""
    facts = problem.facts
    read = {stmt.access.buffer for stmt in facts.contested if not isinstance(stmt, Store)}
    outputs = (stmt for stmt in facts.contested if stmt.access.buffer not in read)
    sites = {stmt.site for stmt in (*outputs, *search.coverage.unreached(facts))}
    return lambda *pair: not (facts.has_schedules and sites.isdisjoint(pair))


def _examples(problem: SearchProblem, search: TrialSearch) -> Iterator[Hint]:
    if not search.coverage.finished:
        yield from (Hint(example.launch) for example in problem.solver(_RLIMIT).examples())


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
