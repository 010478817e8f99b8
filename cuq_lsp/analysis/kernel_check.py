"""Runs the checks of one kernel, each within its own limits, and keeps the kernel's report."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace

from cuq_lsp.assume.allow import Allow
from cuq_lsp.assume.subject import Subject, prepare
from cuq_lsp.base.budget import KernelBudget, OutOfMemory, OutOfTime
from cuq_lsp.base.spans import Span
from cuq_lsp.checks.check import Check, CheckContext, WitnessRefused
from cuq_lsp.checks.comments.kernel_comments import invalid_comments
from cuq_lsp.checks.common.cache import ResultCache
from cuq_lsp.checks.common.comment_fixes import require
from cuq_lsp.checks.common.coq_client import CoqClient
from cuq_lsp.checks.common.operations import operations
from cuq_lsp.checks.common.report_builder import CheckResult, ReportBuilder
from cuq_lsp.checks.common.wording import user_span
from cuq_lsp.checks.not_checked.inconclusive import unknown
from cuq_lsp.lower import CannotLower, Lowerer
from cuq_lsp.report.findings import CheckName, CheckReport, KernelReport, Verdict
from cuq_lsp.report.verdicts import cut_short, not_checked, pending, unchecked, with_checks
from cuq_lsp.rust import Compiled, KernelSource, ToolMissing
from cuq_lsp.search.outcome import Inconclusive

_log = logging.getLogger(__name__)


class _Previewed(Exception):
    """Ends a preview once it has published."""


@dataclass(frozen=True)
class UnitContext:
    """What the kernels of one crate share."""

    compiled: Compiled
    lowerer: Lowerer
    allows: list[Allow]
    checks: tuple[type[Check], ...]
    cache: ResultCache
    coq: CoqClient


class KernelCheck:
    """Whatever goes wrong in a check costs that check alone, and only once."""

    def __init__(
        self,
        unit: UnitContext,
        source: KernelSource,
        budget_for: Callable[[CheckName | None], KernelBudget],
        on_change: Callable[[], None],
    ) -> None:
        self._unit = unit
        self._source = source
        self._budget_for = budget_for
        self._on_change = on_change
        self._subject: Subject | None = None
        self._common = KernelReport(source.name, source.name_span, Verdict.UNKNOWN, "")
        self._checks = {check.name: pending(check.name) for check in unit.checks}
        self.report = with_checks(self._common, list(self._checks.values()))
        self.is_repeatable = True
        self.is_self_contained = False
        self._reads_other_text = False

    def awaits(self, check: type[Check]) -> bool:
        return not (self.report.final or self._checks[check.name].final)

    def preview(self, check: type[Check]) -> None:
        def publish(report: CheckReport) -> None:
            self._publish(report)
            raise _Previewed

        if context := self._context(check, publish):
            try:
                check(context).preview()
            except _Previewed:
                pass
            except Exception as error:
                self._close(context, self._stopped(context, error))

    def run(self, check: type[Check]) -> CheckResult | None:
        """None if the kernel cannot be lowered."""
        if not (context := self._context(check, self._publish)):
            return None
        try:
            verdict = check(context).run()
        except Exception as error:
            verdict = self._stopped(context, error)
        return self._close(context, context.builder.violation() or verdict)

    def resume(self, earlier: KernelReport, stopped: CheckName | None, reason: str) -> None:
        """Takes over what a killed process had finished, and closes the check that it was in."""
        for position, check in enumerate(earlier.checks):
            if check.name is stopped:
                if position == 0 and check.verdict is Verdict.UNKNOWN:
                    diagnostics = (*check.diagnostics, not_checked(reason, earlier.span))
                    check = replace(check, diagnostics=diagnostics)
                check = cut_short(check, reason)
            if check.final:
                self.is_repeatable = False
                self._checks[check.name] = check
        self.report = replace(with_checks(self._common, list(self._checks.values())), final=False)

    def give_up(self, reason: str, cause: Span | None = None) -> None:
        self.report = unchecked(self._source.name, self._source.name_span, self._checks, reason, cause)

    def lower(self) -> Subject | None:
        """None if that fails, which settles every check."""
        if self._subject or self.report.final:
            return self._subject
        unit, budget = self._unit, self._budget_for(None)
        try:
            subject = prepare(unit.compiled, self._source, unit.lowerer, budget)
            self._common = replace(
                self._common,
                launch=subject.launch,
                assumptions=subject.assumptions,
                diagnostics=tuple(invalid_comments(subject)),
                operations=operations(subject),
                seconds=budget.seconds - budget.remaining(),
            )
        except CannotLower as error:
            self.give_up(error.reason, user_span(unit.compiled, filter(None, [error.span])))
        except Exception as error:
            self.is_repeatable = False
            self.give_up(self._reason(error))
        else:
            self._subject = subject
            self._reads_other_text = subject.preconditions.names_constants
            self._update()
        return self._subject

    def _context(self, check: type[Check], publish: Callable[[CheckReport], None]) -> CheckContext | None:
        if not (subject := self.lower()):
            return None
        unit = self._unit
        earlier = {each.name: self._checks[each.name] for each in unit.checks[: unit.checks.index(check)]}
        builder = ReportBuilder(check.name, subject, unit.allows, publish)
        budget = self._budget_for(check.name)

        def preview_later() -> None:
            with budget.off_the_clock():
                for later in filter(self.awaits, unit.checks[len(earlier) + 1 :]):
                    self.preview(later)

        return CheckContext(
            subject, budget, unit.cache, unit.coq, builder, earlier, check, unit.checks, preview_later
        )

    def _stopped(self, context: CheckContext, error: Exception) -> tuple[Verdict, str]:
        context.builder.is_repeatable = False
        reason = self._reason(error)
        return context.builder.violation() or unknown(context, Inconclusive(reason))

    def _reason(self, error: Exception) -> str:
        if isinstance(error, OutOfTime | OutOfMemory | ToolMissing | OSError | WitnessRefused):
            return str(error)
        _log.error("checking %s failed", self._source.name, exc_info=error)
        return f"a fault in Cuq stopped the check ({error!r})"

    def _close(self, context: CheckContext, verdict: tuple[Verdict, str]) -> CheckResult:
        result = context.builder.close(*verdict)
        seconds = context.budget.seconds - context.budget.remaining()
        self._checks[result.report.name] = replace(result.report, seconds=seconds)
        self._update()
        self.is_repeatable &= context.builder.is_repeatable
        self._reads_other_text |= context.builder.reads_other_text
        self.is_self_contained = not (self._reads_other_text or self.report.diagnostics)
        return result

    def _publish(self, check: CheckReport) -> None:
        self._checks[check.name] = check
        self._update()
        self._on_change()

    def _update(self) -> None:
        self.report = with_checks(self._common, list(self._checks.values()))
        if self._subject and self.report.needs and self._has_its_own_comments():
            # All at once, they are what was proved, so there is no other kernel to check.
            self.report = replace(self.report, require_needs=require(self._subject, *self.report.needs))

    def _has_its_own_comments(self) -> bool:
        """The instances of a generic kernel share theirs."""
        return sum(each.item_span == self._source.item_span for each in self._unit.compiled.kernels) == 1
