"""The input of a search: a kernel, the launches that it may have, and the violations that count."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from cuq_lsp.kernel.expr import Expr
from cuq_lsp.search.launches.inputs import Inputs
from cuq_lsp.search.launches.requirements import Requirements
from cuq_lsp.search.launches.solver import LaunchSolver
from cuq_lsp.search.launches.trials import TrialGenerator
from cuq_lsp.search.machine.program import Program
from cuq_lsp.search.machine.static_facts import StaticFacts
from cuq_lsp.search.machine.threads import RunOptions
from cuq_lsp.search.schedules.trial_search import TrialSearch

_LEAST_RLIMIT = 100_000


@dataclass(frozen=True)
class SearchProblem:
    program: Program
    inputs: Inputs
    requirements: Requirements
    options: RunOptions

    @staticmethod
    def of(program: Program, options: RunOptions) -> "SearchProblem":
        return SearchProblem(program, Inputs(program.facts), Requirements(program.facts.kernel), options)

    @property
    def facts(self) -> StaticFacts:
        return self.program.facts

    @cached_property
    def trials(self) -> TrialGenerator:
        return TrialGenerator(self.facts, self.inputs, self.requirements)

    def under(self, *conditions: Expr) -> "SearchProblem":
        return replace(self, requirements=self.requirements.plus(*conditions))

    def only(self, sites: tuple[int, int]) -> "SearchProblem":
        return replace(self, options=replace(self.options, counts=lambda *pair: set(pair) == set(sites)))

    def search(self) -> TrialSearch:
        return TrialSearch(self.program, self.options)

    def solvers(self, rlimit: int) -> Iterator[LaunchSolver]:
        """Those come first that have a number for each stride, and so only linear addresses."""
        for pins in self.trials.fixed_factors():
            yield self.under(*pins).solver(max(rlimit // 4, min(rlimit, _LEAST_RLIMIT)))
        yield self.solver(rlimit)

    def solver(self, rlimit: int) -> LaunchSolver:
        return LaunchSolver(self.facts, self.requirements, self.options, rlimit)
