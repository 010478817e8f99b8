"""Accumulates what one check finds in one kernel."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from cuq_lsp.assume.allow import Allow, Allowances
from cuq_lsp.assume.subject import Subject
from cuq_lsp.base.spans import Span
from cuq_lsp.coq.outcome import Outcome, Refused, Unavailable
from cuq_lsp.coq.theorems import Script
from cuq_lsp.report.findings import (
    Assumption,
    CheckName,
    CheckReport,
    Code,
    Diagnostic,
    Related,
    Severity,
    Verdict,
)
from cuq_lsp.report.verdicts import pending

_APART = "each lane is alone in its `activemask`"


@dataclass(frozen=True)
class CheckResult:
    report: CheckReport
    notices: tuple[str, ...]
    theorems: tuple[Script, ...]  # that Coq accepted, or could not be asked about


class ReportBuilder:
    def __init__(
        self, name: CheckName, subject: Subject, allows: list[Allow], on_report: Callable[[CheckReport], None]
    ) -> None:
        self._pending = pending(name)
        self._allowances = Allowances(allows, subject.lowered)
        self._has_allows = bool(allows)
        self._on_report = on_report
        self._splits_warps = subject.lowered.splits_warps
        self._notices: list[str] = []
        self._theorems: list[Script] = []
        self.diagnostics: list[Diagnostic] = []
        self.assumptions: list[Assumption] = []
        self.needs: list[str] = []
        self.discharges: list[str] = []
        self.place: Span | None = None
        # False if the clock, a missing program or another kernel had a say, so that another try may differ.
        self.is_repeatable = True
        # True if the result depends on text that neither the kernel nor its MIR shows, such as host code.
        self.reads_other_text = False

    def add(self, diagnostic: Diagnostic) -> None:
        if not self.allows(diagnostic):
            self.diagnostics.append(diagnostic)

    def allows(self, diagnostic: Diagnostic, buffer: str | None = None) -> bool:
        """Whether a comment silences it. That comment then becomes one of the assumptions."""
        allow = self._allowances.covering(diagnostic, buffer)
        if allow:
            reason = allow.reason or "no reason given"
            self.assumptions.append(Assumption(allow.text_for(diagnostic.code), reason, allow.span))
        return allow is not None

    def with_allow_hints(self, diagnostic: Diagnostic, buffer: str | None) -> Diagnostic:
        """For one that is not silenced, though a comment on its line allows its code."""
        message = f"this is about another buffer; `allow({diagnostic.code}: {buffer})` would cover it"
        hints = [Related(allow.span, message) for allow in self._allowances.at(diagnostic) if buffer]
        return replace(diagnostic, related=(*diagnostic.related, *hints))

    def record_coq_outcome(self, outcome: Outcome, theorem: Script) -> None:
        if not isinstance(outcome, Refused):
            self._theorems.append(theorem)
        if isinstance(outcome, Unavailable):
            self._notices.append(outcome.reason)
            self.is_repeatable = False

    def violation(self) -> tuple[Verdict, str] | None:
        """The verdict and its detail, if the diagnostics settle it."""
        if witnessed := [diagnostic for diagnostic in self.diagnostics if diagnostic.trace]:
            confirmed = all(diagnostic.confirmed for diagnostic in witnessed)
            status = "and Coq has replayed it" if confirmed else "not confirmed by Coq"
            return Verdict.VIOLATION, f"a concrete execution shows it, {status}"
        if any(diagnostic.code is Code.INVALID_ORDERING for diagnostic in self.diagnostics):
            return Verdict.VIOLATION, "an atomic operation has an ordering that makes it panic"
        return None

    def publish(self) -> None:
        verdict = self.violation() or (self._pending.verdict, self._pending.detail)
        self._on_report(self._report(*verdict, final=False))

    @property
    def may_publish_early(self) -> bool:
        """Not if something is on show already, or a comment might silence the finding in the end."""
        return not (self.diagnostics or self._has_allows)

    def publish_early(self, diagnostics: list[Diagnostic]) -> None:
        """Shows these until the next publication."""
        if diagnostics:
            self.diagnostics += diagnostics
            self.publish()
            del self.diagnostics[-len(diagnostics) :]

    def close(self, verdict: Verdict, detail: str) -> CheckResult:
        report = self._report(verdict, detail, final=True)
        return CheckResult(report, tuple(self._notices), tuple(self._theorems))

    def _report(self, verdict: Verdict, detail: str, *, final: bool) -> CheckReport:
        is_apart = self._splits_warps
        return CheckReport(
            self._pending.name,
            verdict,
            f"{detail}; in the search {_APART}" if is_apart and verdict is Verdict.BOUNDED else detail,
            tuple(_with_lanes_apart(each) if is_apart and each.trace else each for each in self.diagnostics),
            tuple(self.assumptions),
            tuple(self.needs),
            tuple(self.discharges),
            self.place,
            final,
        )


def _with_lanes_apart(diagnostic: Diagnostic) -> Diagnostic:
    message = f"{diagnostic.message} Here {_APART}, which PTX allows, though GPUs seldom split a warp so."
    return replace(diagnostic, severity=Severity.WARNING, message=message)
