"""What a check is given, and what it must provide."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from cuq_lsp.assume.subject import Subject
from cuq_lsp.base.budget import KernelBudget
from cuq_lsp.checks.common.cache import ResultCache
from cuq_lsp.checks.common.coq_client import CoqClient
from cuq_lsp.checks.common.report_builder import ReportBuilder
from cuq_lsp.report.findings import Verdict


@dataclass(frozen=True)
class CheckContext:
    """The checks of one kernel share one."""

    subject: Subject
    budget: KernelBudget
    cache: ResultCache  # each check keys its own entries
    coq: CoqClient
    builder: ReportBuilder  # takes the diagnostics, assumptions and theorems


class Check(ABC):
    """One property of one kernel. `preview` and `run` are called on separate instances."""

    def __init__(self, context: CheckContext) -> None:
        self._context = context

    @staticmethod
    @abstractmethod
    def warm_up() -> None:
        """Does ahead of time what the first kernel would wait for."""

    @abstractmethod
    def preview(self) -> None:
        """Publishes what is quick to find, so that no kernel waits for the fixes of another."""

    @abstractmethod
    def run(self) -> tuple[Verdict, str]:
        """Reports every finding, and gives the verdict with its detail. Raises what the budget raises."""
