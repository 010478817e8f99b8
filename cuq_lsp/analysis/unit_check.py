"""Checks each kernel of a compiled crate in turn, within its limits, and publishes partial reports."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

from cuq_lsp.analysis.checkpoint import Checkpoint
from cuq_lsp.analysis.inputs import other_inputs, source_digests
from cuq_lsp.analysis.kernel_check import check_kernel, preview_kernel
from cuq_lsp.analysis.reuse import History
from cuq_lsp.analysis.settings import Settings
from cuq_lsp.assume.subject import Subject, prepare
from cuq_lsp.base.budget import KernelBudget, Limits, OutOfMemory, OutOfTime
from cuq_lsp.base.spans import Span
from cuq_lsp.checks.check import CheckContext
from cuq_lsp.checks.comments.unit_comments import UnitComments
from cuq_lsp.checks.common.cache import ResultCache
from cuq_lsp.checks.common.coq_client import CoqClient
from cuq_lsp.checks.common.report_builder import PENDING, KernelResult, ReportBuilder
from cuq_lsp.checks.common.wording import user_span
from cuq_lsp.checks.not_checked.diagnostic import not_checked
from cuq_lsp.checks.not_checked.left_out import left_out
from cuq_lsp.coq.theorems import Script
from cuq_lsp.lower import CannotLower, Lowerer
from cuq_lsp.report.findings import KernelReport, UnitReport, Verdict
from cuq_lsp.rust import Compiled, KernelSource, ToolMissing

_log = logging.getLogger(__name__)

_T = TypeVar("_T")

_SECONDS_BETWEEN_QUIET_REPORTS = 0.25


@dataclass(frozen=True)
class Listener:
    on_report: Callable[[UnitReport], None] = lambda report: None
    cancelled: Callable[[], bool] = lambda: False
    progress: Callable[[str], None] = lambda doing: None
    on_theorem: Callable[[str, Callable[[], Script]], None] = lambda kernel, make: None
    # Those that apply from now on, to the kernel at this position or else to the whole unit.
    on_limits: Callable[[int | None, Limits], None] = lambda kernel, limits: None


class UnitCheck:
    def __init__(
        self, compiled: Compiled, settings: Settings, cache: ResultCache, coq: CoqClient, listener: Listener
    ) -> None:
        self._compiled = compiled
        self._settings = settings
        self._cache = cache
        self._coq = coq
        self._listener = listener
        self._lowerer = Lowerer(compiled)
        self._comments = UnitComments(compiled)
        self._sources = source_digests(compiled)
        self._inputs = other_inputs(compiled)
        self._left_out = left_out(compiled)
        self._reports: list[KernelReport] = []
        self._subjects: dict[int, Subject] = {}
        self._given_up: dict[int, KernelResult] = {}
        self._notices = dict.fromkeys(filter(None, (compiled.toolchain.caveat, *self._left_out.notices)))
        self._posted = float("-inf")

    def run(self, history: History, checkpoint: Checkpoint | None = None) -> UnitReport:
        known = history.advance(self._compiled, self._lowerer, self._comments.allows)
        self._reports = [
            known.get(position) or KernelReport(source.name, source.name_span, *PENDING, final=False)
            for position, source in enumerate(self._compiled.kernels)
        ]
        if checkpoint:
            self._resume(checkpoint)
        pending = [position for position, report in enumerate(self._reports) if not report.final]
        if len(pending) > 1:
            for position in pending:
                self._attempt(position, preview_kernel)
        for position in pending:
            result = self._attempt(position, check_kernel)
            known.keep(position, result)
            self._reports[position] = result.report
            self._notices |= dict.fromkeys(result.notices)
            for theorem in result.theorems:
                self._listener.on_theorem(result.report.name, theorem)
        return self._state()

    def _resume(self, checkpoint: Checkpoint) -> None:
        """Takes over the finished reports if they are of the same text, and closes the one that was open."""
        count = len(checkpoint.report.kernels) - len(self._left_out.reports)
        earlier = replace(checkpoint.report, kernels=checkpoint.report.kernels[:count])
        if (earlier.sources, earlier.inputs, count) != (self._sources, self._inputs, len(self._reports)):
            return
        self._notices |= dict.fromkeys(earlier.notices)
        bare = self._comments.added_to([replace(report, diagnostics=()) for report in earlier.kernels])
        for position, report in enumerate(earlier.kernels):
            own = tuple(each for each in report.diagnostics if each not in bare[position].diagnostics)
            if report.final:
                self._reports[position] = replace(report, diagnostics=own)
            elif position == checkpoint.kernel:
                self._reports[position] = _cut_short(replace(report, diagnostics=own), checkpoint.reason)

    def _attempt(self, position: int, work: Callable[[CheckContext], _T]) -> _T | KernelResult:
        """Whatever goes wrong costs this kernel alone, and only once."""
        source, settings = self._compiled.kernels[position], self._settings
        if position in self._given_up:
            return self._given_up[position]
        self._listener.progress(f"Checking {source.name}")
        if time.monotonic() - self._posted > _SECONDS_BETWEEN_QUIET_REPORTS:
            self._post(position, self._reports[position])
        budget = KernelBudget(
            settings.time_limit,
            self._listener.cancelled,
            megabytes=settings.memory_limit,
            announce=partial(self._listener.on_limits, position),
        )
        try:
            return work(self._context(position, budget))
        except CannotLower as error:
            span = user_span(self._compiled, filter(None, [error.span]))
            failed = KernelResult(_unknown(source, error.reason, span))
        except (OutOfTime, OutOfMemory, ToolMissing, OSError) as error:
            failed = KernelResult(_unknown(source, str(error)), is_repeatable=False)
        except Exception as error:
            _log.exception("checking %s failed", source.name)
            reason = f"a fault in Cuq stopped the check ({error!r})"
            failed = KernelResult(_unknown(source, reason), is_repeatable=False)
        return self._given_up.setdefault(position, failed)

    def _context(self, position: int, budget: KernelBudget) -> CheckContext:
        if position not in self._subjects:
            source = self._compiled.kernels[position]
            self._subjects[position] = prepare(self._compiled, source, self._lowerer, budget)
        subject = self._subjects[position]
        builder = ReportBuilder(subject, self._comments.allows, partial(self._post, position))
        return CheckContext(subject, budget, self._cache, self._coq, builder)

    def _post(self, position: int, report: KernelReport) -> None:
        self._reports[position] = report
        self._posted = time.monotonic()
        self._listener.on_report(self._state())

    def _state(self) -> UnitReport:
        kernels = (*self._comments.added_to(self._reports), *self._left_out.reports)
        return UnitReport(kernels, (), self._sources, tuple(self._notices), self._inputs)


def _unknown(source: KernelSource, reason: str, span: Span | None = None) -> KernelReport:
    diagnostic = not_checked(reason, span or source.name_span)
    return KernelReport(source.name, source.name_span, Verdict.UNKNOWN, reason, diagnostics=(diagnostic,))


def _cut_short(report: KernelReport, reason: str) -> KernelReport:
    """A violation that was already found stands."""
    if report.verdict is Verdict.VIOLATION:
        return replace(report, final=True)
    diagnostics = (*report.diagnostics, not_checked(reason, report.span))
    return replace(report, detail=reason, diagnostics=diagnostics, final=True)
