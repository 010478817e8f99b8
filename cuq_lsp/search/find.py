"""The search as a whole: trials from the cheapest source first, then a verdict."""

from collections.abc import Iterator, Sequence
from math import prod

from cuq_lsp.base.budget import Budget
from cuq_lsp.kernel.program import Kernel
from cuq_lsp.search.classify import classify
from cuq_lsp.search.hints import hinted
from cuq_lsp.search.launches.requirements import can_all_hold
from cuq_lsp.search.machine.codegen import TOO_DEEP, Detail, TooDeep
from cuq_lsp.search.machine.program import Trial, prepared
from cuq_lsp.search.machine.threads import Rules
from cuq_lsp.search.outcome import Effort, Filter, Hint, Ignore, Inconclusive, Outcome
from cuq_lsp.search.quarry import Quarry
from cuq_lsp.search.schedules.explorer import Hit
from cuq_lsp.search.schedules.hunt import Allowance, Hunt
from cuq_lsp.search.schedules.sketch import sketch
from cuq_lsp.search.verdict import NO_MEMORY, conclude

_NOTHING = Ignore()
_NATURAL = {
    Effort.QUICK: Allowance(16, first_look=36_000, per_execution=24_000, schedules=5_000, stale_reads=3_000),
    Effort.THOROUGH: Allowance(
        120, first_look=150_000, per_execution=70_000, schedules=100_000, stale_reads=30_000
    ),
}
_HINTED = Allowance(40, first_look=200_000, per_execution=600_000, schedules=10_000, stale_reads=10_000)
_SKETCHES = Allowance(12, first_look=30_000, per_execution=8_000, schedules=50_000, stale_reads=10_000)
_EXTREMES = Allowance(24, first_look=50_000, per_execution=25_000, schedules=40_000)
_MANY_BLOCKS = Allowance(2, first_look=160_000, per_execution=300_000)
_LAST_RESORT = Allowance(1, first_look=200_000, per_execution=1_200_000)
_MOST_LAPS = {Effort.QUICK: 1_100, Effort.THOROUGH: 12_000}
_RLIMIT = 900_000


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
    rules = Rules(
        Detail.SKELETON if counts is None else Detail.EXACT,
        counts=lambda first, second: not ignore.covers(first, second),
        confirms=counts and (lambda record, culprits: counts(tuple(record.events), culprits)),
        most_laps=_MOST_LAPS[effort],
        budget=budget,
    )
    quarry = Quarry.of(prepared(kernel), rules)
    hunt = quarry.hunt()
    try:
        hit = hunt.run(hinted(quarry, hints), _HINTED) or hunt.run(quarry.trials.natural(), _NATURAL[effort])
        if hit is None and effort is Effort.THOROUGH:
            hit = _look_harder(quarry, hunt)
    except TooDeep:
        return Inconclusive(TOO_DEEP)
    if hit is None:
        return conclude(quarry.facts, hunt, must_finish=counts is None)
    return classify(quarry, hit) or Inconclusive(
        "a violation appeared that could not be repeated", hit.sites[1]
    )


def _look_harder(quarry: Quarry, hunt: Hunt) -> Hit | None:
    return (
        sketch(hunt, quarry.trials.natural(), _SKETCHES)
        or hunt.run(quarry.trials.extremes(), _EXTREMES)
        or hunt.run(quarry.trials.many_blocks(), _MANY_BLOCKS)
        or hunt.run(hinted(quarry, _solved(quarry, hunt)), _HINTED)
        or hunt.run(_last_resorts(quarry, hunt), _LAST_RESORT)
    )


def _solved(quarry: Quarry, hunt: Hunt) -> Iterator[Hint]:
    """The solver knows nothing of what atomics order, so with those it only helps to reach new code."""
    facts, coverage = quarry.facts, hunt.coverage
    unreached = {stmt.site for stmt in coverage.unreached(facts)}
    if facts.has_schedules and coverage.finished and not unreached:
        return
    solver = quarry.solver(_RLIMIT)
    if not coverage.finished:
        yield from (Hint(example.launch) for example in solver.examples())
    pairs = [pair for pair in solver.clashing_sites() if quarry.rules.counts(*pair)]
    yield from solver.suspects(pair for pair in pairs if not unreached.isdisjoint(pair))
    if not facts.has_schedules:
        yield from solver.suspects(pair for pair in pairs if unreached.isdisjoint(pair))
    yield from solver.reaching(stmt.site for stmt in hunt.coverage.unreached(facts))


def _last_resorts(quarry: Quarry, hunt: Hunt) -> Iterator[Trial]:
    """One long run, if the others were cut short or lacked the blocks that their threads waited for."""
    coverage = hunt.coverage
    several = [each.coverage for each in hunt.explorers if prod(each.trial.launch.grid) > 1]
    too_heavy = all(each.cut_short == each.executions for each in several or [coverage])
    for trial in quarry.trials.smallest(blocks=2):
        if quarry.facts.has_schedules and not (coverage.finished or trial.is_whole):
            yield trial.widened()
        elif too_heavy:
            yield trial
