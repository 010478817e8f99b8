"""What a search is after: a kernel, the launches that it may have, and the violations that count."""

from dataclasses import dataclass, replace
from functools import cached_property

from cuq_lsp.kernel.expr import Expr
from cuq_lsp.search.launches.inputs import Inputs
from cuq_lsp.search.launches.requirements import Requirements
from cuq_lsp.search.launches.solver import Solver
from cuq_lsp.search.launches.trials import Trials
from cuq_lsp.search.machine.facts import Facts
from cuq_lsp.search.machine.program import Program
from cuq_lsp.search.machine.threads import Rules
from cuq_lsp.search.schedules.hunt import Hunt


@dataclass(frozen=True)
class Quarry:
    program: Program
    inputs: Inputs
    requirements: Requirements
    rules: Rules

    @staticmethod
    def of(program: Program, rules: Rules) -> "Quarry":
        return Quarry(program, Inputs(program.facts), Requirements(program.facts.kernel), rules)

    @property
    def facts(self) -> Facts:
        return self.program.facts

    @cached_property
    def trials(self) -> Trials:
        return Trials(self.facts, self.inputs, self.requirements)

    def under(self, *conditions: Expr) -> "Quarry":
        return replace(self, requirements=self.requirements.plus(*conditions))

    def only(self, sites: tuple[int, int]) -> "Quarry":
        return replace(self, rules=replace(self.rules, counts=lambda *pair: set(pair) == set(sites)))

    def hunt(self) -> Hunt:
        return Hunt(self.program, self.rules)

    def solver(self, rlimit: int) -> Solver:
        return Solver(self.facts, self.requirements, self.rules.budget, rlimit)
