"""Explores many trials, sharing a fixed number of steps among them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import islice

from cuq_lsp.search.machine.program import Program, Trial
from cuq_lsp.search.machine.threads import RunOptions
from cuq_lsp.search.schedules.coverage import Coverage
from cuq_lsp.search.schedules.explorer import Explorer, Hit

_FEW_EXECUTIONS = 4


@dataclass(frozen=True)
class StepBudget:
    """A step is roughly one plain load by one thread."""

    trials: int
    first_look: int  # steps for all trials together
    per_execution: int
    schedules: int = 0  # further steps for trials that have schedules left
    stale_reads: int = 0


BRIEF = StepBudget(6, first_look=6_000, per_execution=6_000)


class TrialSearch:
    def __init__(self, program: Program, options: RunOptions) -> None:
        self.explorers: list[Explorer] = []
        self.program = program
        self.options = options

    @property
    def steps(self) -> int:
        return sum(explorer.steps for explorer in self.explorers)

    @property
    def coverage(self) -> Coverage:
        total = Coverage()
        for explorer in self.explorers:
            total.include(explorer.coverage)
        return total

    @property
    def is_starved(self) -> bool:
        """Whether executions were so long that hardly any came to an end."""
        coverage = self.coverage
        return bool(coverage.cut_short) and coverage.executions - coverage.cut_short < _FEW_EXECUTIONS

    def run(self, trials: Iterable[Trial], allowance: StepBudget) -> Hit | None:
        """An execution without stale reads is easier to understand, so those come first."""
        known = len(self.explorers)
        return (
            self._first_look(trials, allowance)
            or self._look_further(self.explorers[known:], allowance.schedules, allowance, stale=False)
            or self._look_further(self.explorers[known:], allowance.stale_reads, allowance, stale=True)
        )

    def _first_look(self, trials: Iterable[Trial], allowance: StepBudget) -> Hit | None:
        left = allowance.first_look
        share = allowance.first_look // min(allowance.trials, 8)
        too_long: list[Trial] = []
        affordable = (trial for trial in trials if not any(_is_as_long(trial, each) for each in too_long))
        for trial in islice(affordable, allowance.trials):
            explorer = Explorer(self.program, trial, self.options)
            self.explorers.append(explorer)
            scaled = allowance.per_execution * max(left, share) // allowance.first_look
            if hit := explorer.advance(share, max(scaled, min(left, allowance.per_execution))):
                return hit
            too_long += [trial] if explorer.coverage.cut_short else []
            if (left := left - explorer.steps) <= 0:
                break
        return None

    def _look_further(
        self, explorers: list[Explorer], steps: int, allowance: StepBudget, stale: bool
    ) -> Hit | None:
        """Each trial in turn gets a third of what is left. Those with the shortest executions go first."""
        explorers = sorted(explorers, key=lambda each: each.steps // max(each.coverage.executions, 1))
        while steps > 0 and (unfinished := [explorer for explorer in explorers if explorer.has_more(stale)]):
            for explorer in unfinished:
                before = explorer.steps
                if steps > 0 and (hit := explorer.advance(steps // 3 + 1, allowance.per_execution, stale)):
                    return hit
                steps -= explorer.steps - before
        return None


def _is_as_long(trial: Trial, other: Trial) -> bool:
    """Whether a trial would probably begin as the other did, and be cut short at the same point."""
    sizes = zip(trial.launch.grid, other.launch.grid, strict=True)
    arguments = zip(trial.launch.arguments, other.launch.arguments, strict=True)
    alike = trial.launch.block == other.launch.block and replace(trial, launch=other.launch) == other
    return alike and all(mine >= theirs for mine, theirs in (*sizes, *arguments))
