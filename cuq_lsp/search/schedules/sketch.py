"""Explores the schedules of large blocks with a few of their threads.

Where leaders synchronise for their blocks, the other threads make each execution long and add no
schedules. A sketch leaves most of them out, and its barriers do not wait for them. It is no real
execution, so a violation counts only once the same schedule shows one with every thread.
"""

from collections.abc import Iterable
from dataclasses import replace
from math import prod

from cuq_lsp.kernel.program import WARP_SIZE
from cuq_lsp.search.machine.program import Program, Trial
from cuq_lsp.search.machine.threads import Rules
from cuq_lsp.search.schedules.explorer import Hit
from cuq_lsp.search.schedules.hunt import Allowance, Hunt
from cuq_lsp.search.schedules.schedule import execute
from cuq_lsp.search.schedules.trace import Choice

_SMALLEST_BLOCK = 16
_STEPS_TO_CONFIRM = 600_000


def sketch(program: Program, rules: Rules, trials: Iterable[Trial], allowance: Allowance) -> Hit | None:
    if not (program.facts.has_schedules and program.facts.meetings):
        return None
    large = (trial for trial in trials if prod(trial.launch.block) >= _SMALLEST_BLOCK and not trial.focus)
    hit = Hunt(program, replace(rules, guesses=True)).run(map(_thinned, large), allowance)
    return hit and _in_full(program, rules, hit)


def _thinned(trial: Trial) -> Trial:
    size = prod(trial.launch.block)
    return replace(trial, sketched=tuple(sorted({0, 1, min(WARP_SIZE, size - 1), size - 1})))


def _in_full(program: Program, rules: Rules, hit: Hit) -> Hit | None:
    ranks, size = hit.trial.sketched, prod(hit.trial.launch.block)
    prefix = tuple(
        Choice(runner // len(ranks) * size + ranks[runner % len(ranks)], lag)
        for runner, lag in hit.schedule.prefix
    )
    trial, schedule = replace(hit.trial, sketched=()), hit.schedule._replace(prefix=prefix)
    execution = execute(program, trial, replace(rules, most_steps=_STEPS_TO_CONFIRM), schedule)
    if (violated := execution.violated) is None:
        return None
    steps = execution.machine.memory.steps
    return Hit(trial, schedule, violated.violation, violated.sites, violated.threads, steps)
