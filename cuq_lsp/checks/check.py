"""What a check is given, and what it must provide."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from cuq_lsp.assume.subject import Subject
from cuq_lsp.base.budget import KernelBudget
from cuq_lsp.checks.common.cache import ResultCache
from cuq_lsp.checks.common.coq_client import CoqClient
from cuq_lsp.checks.common.report_builder import ReportBuilder
from cuq_lsp.coq.outcome import Outcome
from cuq_lsp.coq.theorems import Script
from cuq_lsp.report.findings import CheckName, CheckReport, Code, Verdict


@dataclass(frozen=True)
class CheckContext:
    """For one check of one kernel."""

    subject: Subject
    budget: KernelBudget
    cache: ResultCache  # each check keys its own entries
    coq: CoqClient
    builder: ReportBuilder  # takes the diagnostics, assumptions, needs and theorems
    earlier: Mapping[CheckName, CheckReport]  # of the enabled checks that ran before this one

    def ask_coq(self, script: Script) -> Outcome:
        """Unless Coq refuses the script, `export` holds it. Its theorem is named `verdict`."""
        outcome = self.budget.wait_for(self.coq.load(script, self.budget))
        self.builder.record_coq_outcome(outcome, lambda: script)
        return outcome


class Check(ABC):
    """One property of one kernel. `preview` and `run` are called on separate instances."""

    name: ClassVar[CheckName]
    codes: ClassVar[frozenset[Code]]  # those that it reports

    def __init__(self, context: CheckContext) -> None:
        self._context = context

    @staticmethod  # noqa: B027
    def warm_up() -> None:
        """Does ahead of time what the first kernel would wait for."""

    def preview(self) -> None:  # noqa: B027
        """Publishes what is quick to find, so that no kernel waits for the fixes of another."""

    @abstractmethod
    def run(self) -> tuple[Verdict, str]:
        """Reports every finding, and gives the verdict with its detail. Raises what the budget raises."""
