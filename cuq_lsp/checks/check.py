"""What a check is given, and what it must provide."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import ClassVar

from cuq_lsp.assume.subject import Subject
from cuq_lsp.base.budget import KernelBudget
from cuq_lsp.checks.common.cache import ResultCache
from cuq_lsp.checks.common.coq_client import CoqClient
from cuq_lsp.checks.common.report_builder import ReportBuilder
from cuq_lsp.checks.common.validation.version import Version
from cuq_lsp.coq.outcome import Accepted, Outcome, Refused
from cuq_lsp.coq.theorems import Script
from cuq_lsp.report.findings import CheckName, CheckReport, Code, Diagnostic, Verdict


class WitnessRefused(Exception):
    """Ends the check, as a limit does."""


@dataclass(frozen=True)
class CheckContext:
    """For one check of one kernel."""

    subject: Subject
    budget: KernelBudget
    cache: ResultCache  # each check keys its own entries
    coq: CoqClient
    builder: ReportBuilder  # takes the diagnostics, assumptions, needs and theorems
    earlier: Mapping[CheckName, CheckReport]  # of the enabled checks that ran before this one
    check: type["Check"]
    enabled: tuple[type["Check"], ...]
    preview_later: Callable[[], None]  # so that what the later checks find at once does not wait for a proof

    @property
    def version(self) -> Version:
        return Version(self.subject, self.cache, self.budget)

    def ask_coq(self, script: Script) -> Outcome:
        """Unless Coq refuses the script, `export` holds it. Its theorem is named `verdict`."""
        return self._outcome(script, self.coq.load(script, self.budget))

    @contextmanager
    def replaying(self, refutation: Callable[[], Script], *diagnostics: Diagnostic) -> Iterator[int]:
        """Publishes the findings, and has Coq replay their witness while the body looks for fixes.

        Gives the position of the first among the builder's diagnostics. Raises `WitnessRefused`.
        """
        reported = self.builder.diagnostics
        start = len(reported)
        reported += diagnostics
        self.builder.publish()
        script = refutation()
        replay = self.coq.load(script, self.budget)
        try:
            yield start
        finally:  # running out of time on a fix does not cost the confirmation
            outcome = self._outcome(script, replay)
            kept = [] if isinstance(outcome, Refused) else reported[start:]
            reported[start:] = [replace(each, confirmed=isinstance(outcome, Accepted)) for each in kept]
        if isinstance(outcome, Refused):
            raise WitnessRefused(
                f"a fault in Cuq: Coq refused the execution that it found, as {outcome.reason}"
            )

    def _outcome(self, script: Script, answer: Future[Outcome]) -> Outcome:
        outcome = self.budget.wait_for(answer)
        self.builder.record_coq_outcome(outcome, script)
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

    @classmethod
    @abstractmethod
    def quick_findings(cls, version: Version) -> Iterable[Hashable]:
        """What a short search finds, with no proof and no Coq. An edit elsewhere leaves each one equal."""

    @classmethod
    def is_no_worse(cls, before: Version, after: Version) -> bool:
        found = set(cls.quick_findings(after))
        return not found or found <= set(cls.quick_findings(before))

    def preview(self) -> None:  # noqa: B027
        """Publishes what is quick to find, so that it waits for no proof or fix. It ends as it publishes."""

    @abstractmethod
    def run(self) -> tuple[Verdict, str]:
        """Reports every finding, and gives the verdict with its detail. Raises what the budget raises."""
