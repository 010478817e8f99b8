"""Explores the schedules of large blocks with a few of their threads.

Where leaders synchronise for their blocks, the other threads make each execution long and add no
schedules. A thinned block leaves most of them out, and its barriers do not wait for them. It is no real
execution, so a violation counts only once the same schedule shows one with every thread.
"""

from collections.abc import Iterable
from dataclasses import replace
from math import prod

from cuq_lsp.search.machine.program import Trial
from cuq_lsp.search.schedules.explorer import Explorer, Hit
from cuq_lsp.search.schedules.schedule import Schedule
from cuq_lsp.search.schedules.trace import Choice
from cuq_lsp.search.schedules.trial_search import StepBudget, TrialSearch

_SMALLEST_BLOCK = 16
_STEPS_TO_CONFIRM = 600_000


def search_thinned(search: TrialSearch, trials: Iterable[Trial], allowance: StepBudget) -> Hit | None:
    """Adds to `search` the real executions that follow a violation, or that reach code which it has not."""
    program = search.program
    if not (program.facts.has_schedules and program.facts.meetings):
        return None
    large = (trial for trial in trials if prod(trial.launch.block) >= _SMALLEST_BLOCK and not trial.focus)
    thin = TrialSearch(program, replace(search.options, guesses=True))
    if hit := thin.run((replace(trial, is_thinned=True) for trial in large), allowance):
        return _in_full(search, hit.trial, hit.schedule)
    for explorer in thin.explorers:
        for sites, schedule in explorer.first_to_reach:
            if sites & ~search.coverage.reached and (hit := _in_full(search, explorer.trial, schedule)):
                return hit
    return None


def _in_full(search: TrialSearch, trial: Trial, schedule: Schedule) -> Hit | None:
    ranks, size = trial.ranks, prod(trial.launch.block)
    prefix = tuple(
        Choice(runner // len(ranks) * size + ranks[runner % len(ranks)], lag)
        for runner, lag in schedule.prefix
    )
    explorer = Explorer(search.program, replace(trial, is_thinned=False), search.options)
    search.explorers.append(explorer)
    return explorer.follow(schedule._replace(prefix=prefix), _STEPS_TO_CONFIRM)
