"""The search as a whole: trials from the cheapest source first, then a verdict."""

from collections.abc import Iterable, Iterator, Sequence
from math import prod

from cuq_lsp.base.budget import Budget
from cuq_lsp.kernel.program import Kernel
from cuq_lsp.search.classify import Classifier
from cuq_lsp.search.codegen import TOO_DEEP, Detail, TooDeep
from cuq_lsp.search.explorer import Hit
from cuq_lsp.search.hints import hinted
from cuq_lsp.search.hunt import Allowance, Hunt
from cuq_lsp.search.machine import Rules
from cuq_lsp.search.outcome import Effort, Filter, Hint, Ignore, Inconclusive, Outcome
from cuq_lsp.search.program import Trial, prepared
from cuq_lsp.search.requirements import Requirements
from cuq_lsp.search.trials import Trials
from cuq_lsp.search.verdict import conclude

_NOTHING = Ignore()
_NATURAL = {
    Effort.QUICK: Allowance(16, first_look=36_000, per_execution=24_000, schedules=5_000, stale_reads=3_000),
    Effort.THOROUGH: Allowance(
        120, first_look=180_000, per_execution=150_000, schedules=120_000, stale_reads=30_000
    ),
}
_HINTED = Allowance(40, first_look=200_000, per_execution=600_000, schedules=10_000, stale_reads=10_000)
_EXTREMES = Allowance(24, first_look=50_000, per_execution=25_000)
_LAST_RESORT = Allowance(1, first_look=200_000, per_execution=1_200_000)
_MOST_LAPS = {Effort.QUICK: 1_100, Effort.THOROUGH: 12_000}
_RLIMIT = 1_500_000


def find_violation(
    kernel: Kernel,
    budget: Budget,
    hints: Sequence[Hint] = (),
    effort: Effort = Effort.QUICK,
    ignore: Ignore = _NOTHING,
    counts: Filter | None = None,
) -> Outcome:
    """Looks for an execution that races or diverges. Only those races that `counts` accepts count."""
    rules = Rules(
        Detail.SKELETON if counts is None else Detail.EXACT,
        counts=lambda first, second: not ignore.covers(first, second),
        confirms=counts and (lambda record, culprits: counts(tuple(record.events), culprits)),
        most_laps=_MOST_LAPS[effort],
        budget=budget,
    )
    try:
        return _Search(kernel, rules).run(hints, effort, must_finish=counts is None)
    except TooDeep:
        return Inconclusive(TOO_DEEP)


class _Search:
    def __init__(self, kernel: Kernel, rules: Rules) -> None:
        self._program = prepared(kernel)
        self._rules = rules
        self._trials = Trials(self._program.facts)
        self._requirements = Requirements(kernel)
        self._hunt = Hunt(self._program, rules)

    def run(self, hints: Sequence[Hint], effort: Effort, must_finish: bool) -> Outcome:
        hit = self._first_hit(hints, effort)
        if hit is None:
            return conclude(self._program.facts, self._hunt, must_finish)
        found = Classifier(self._program, self._trials, self._requirements, self._rules).classify(hit)
        return found or Inconclusive("a violation appeared that could not be repeated", hit.sites[1])

    def _first_hit(self, hints: Sequence[Hint], effort: Effort) -> Hit | None:
        hunt = self._hunt
        hit = hunt.run(self._hinted(hints), _HINTED)
        hit = hit or hunt.run(self._trials.natural(self._requirements), _NATURAL[effort])
        if hit is not None or effort is Effort.QUICK:
            return hit
        hit = hunt.run(self._trials.extremes(self._requirements), _EXTREMES)
        hit = hit or hunt.run(self._hinted(self._solved()), _HINTED)
        return hit or hunt.run(self._last_resorts(), _LAST_RESORT)

    def _last_resorts(self) -> Iterator[Trial]:
        """One long run, if the others were cut short or lacked the blocks that their threads waited for."""
        coverage = self._hunt.coverage
        several = [each.coverage for each in self._hunt.explorers if prod(each.trial.launch.grid) > 1]
        too_heavy = all(each.cut_short == each.executions for each in several or [coverage])
        for trial in self._trials.smallest(self._requirements, blocks=2):
            if self._program.facts.has_schedules and not (coverage.finished or trial.is_whole):
                yield trial.widened()
            elif too_heavy:
                yield trial

    def _hinted(self, hints: Iterable[Hint]) -> Iterator[Trial]:
        for hint in hints:
            yield from hinted(hint, self._program, self._trials, self._requirements, self._rules)

    def _solved(self) -> Iterator[Hint]:
        """The solver knows nothing of what atomics order, so with those it only helps to reach new code."""
        facts, coverage = self._program.facts, self._hunt.coverage
        unreached = [stmt.site for stmt in coverage.unreached(facts)]
        if facts.has_schedules and coverage.finished and not unreached:
            return
        from cuq_lsp.search.solver import Solver, clashing_sites  # z3 is slow to import

        solver = Solver(facts, self._requirements, self._rules.budget, _RLIMIT)
        if not coverage.finished:
            yield from (Hint(example.launch) for example in solver.examples())
        pairs = [pair for pair in clashing_sites(facts) if self._rules.counts(*pair)]
        yield from solver.suspects(pair for pair in pairs if not set(pair).isdisjoint(unreached))
        if not facts.has_schedules:
            yield from solver.suspects(pair for pair in pairs if set(pair).isdisjoint(unreached))
        yield from solver.reaching(stmt.site for stmt in self._hunt.coverage.unreached(facts))
