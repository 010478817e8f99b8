"""Runs each check over the kernels of a compiled crate, and publishes partial reports."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from cuq_lsp.analysis.checkpoint import Checkpoint, Task
from cuq_lsp.analysis.inputs import other_inputs, source_digests, unwatched_inputs
from cuq_lsp.analysis.kernel_check import KernelCheck, UnitContext
from cuq_lsp.analysis.reuse import History, Reports
from cuq_lsp.analysis.settings import Settings
from cuq_lsp.base.budget import KernelBudget, Limits
from cuq_lsp.base.spans import Span
from cuq_lsp.checks import registry
from cuq_lsp.checks.check import Check
from cuq_lsp.checks.comments.unit_comments import UnitComments
from cuq_lsp.checks.common.cache import ResultCache
from cuq_lsp.checks.common.coq_client import CoqClient
from cuq_lsp.checks.not_checked.left_out import left_out
from cuq_lsp.coq.theorems import Script
from cuq_lsp.lower import Lowerer
from cuq_lsp.report.findings import CheckName, UnitReport
from cuq_lsp.rust import Compiled

_SECONDS_BETWEEN_QUIET_REPORTS = 0.25


@dataclass(frozen=True)
class Listener:
    on_report: Callable[[UnitReport], None] = lambda report: None
    cancelled: Callable[[], bool] = lambda: False
    progress: Callable[[str], None] = lambda doing: None
    on_theorem: Callable[[str, CheckName, Script], None] = lambda kernel, check, script: None
    # Those that apply from now on, to this task or else to the whole unit.
    on_limits: Callable[[Task | None, Limits], None] = lambda task, limits: None
    cursor: Callable[[], Span | None] = lambda: None  # it may move during the check


class UnitCheck:
    """A check sees every kernel before the next starts, so that no race waits for a proof of bounds.

    The kernel under the cursor has all its checks before any other.
    """

    def __init__(
        self, compiled: Compiled, settings: Settings, cache: ResultCache, coq: CoqClient, listener: Listener
    ) -> None:
        checks = registry.enabled(settings.checks)
        self._settings = settings
        self._listener = listener
        self._comments = UnitComments(compiled, registry.CHECKS)
        self._unit = UnitContext(compiled, Lowerer(compiled), self._comments.allows, checks, cache, coq)
        self._sources = source_digests(compiled)
        self._inputs = other_inputs(compiled)
        self._unwatched = unwatched_inputs(compiled, self._inputs)
        self._left_out = left_out(compiled, [check.name for check in checks])
        self._kernels = [
            KernelCheck(self._unit, source, partial(self._budget, position), self._post)
            for position, source in enumerate(compiled.kernels)
        ]
        self._notices = dict.fromkeys(filter(None, (compiled.toolchain.caveat, *self._left_out.notices)))
        self._posted = float("-inf")
        self._is_repeatable = True

    def run(self, history: History, checkpoint: Checkpoint | None = None) -> UnitReport:
        known = history.advance(self._unit)
        asked = set(self._settings.selection.positions(self._unit.compiled.unit.root, self._state()))
        for position, kernel in enumerate(self._kernels):
            kernel.report = known.get(position) or kernel.report
            if position not in asked:
                kernel.give_up("it was not asked about")
        if checkpoint:
            self._resume(checkpoint)
        for check in self._unit.checks:
            self._run_check(check, known)
        return self._state()

    def _run_check(self, check: type[Check], known: Reports) -> None:
        waiting = [(at, kernel) for at, kernel in enumerate(self._kernels) if kernel.awaits(check)]
        self._posted = float("-inf")  # so that what the last check found is published first
        for _, kernel in waiting if len(waiting) > 1 and check is self._unit.checks[0] else ():
            self._finish_at_cursor(known)
            if kernel.awaits(check):
                self._announce(kernel)
                kernel.preview(check)
        for position, _ in waiting:
            if len(waiting) > 1:
                self._finish_at_cursor(known)
            self._run_one(position, check, known)

    def _finish_at_cursor(self, known: Reports) -> None:
        cursor = self._listener.cursor()
        for position, source in enumerate(self._unit.compiled.kernels):
            if cursor and source.item_span.overlaps(cursor):
                for check in filter(self._kernels[position].awaits, self._unit.checks):
                    self._run_one(position, check, known)
                    self._post()

    def _run_one(self, position: int, check: type[Check], known: Reports) -> None:
        kernel = self._kernels[position]
        if kernel.awaits(check):
            self._announce(kernel)
            if result := kernel.run(check):
                self._notices |= dict.fromkeys(result.notices)
                for theorem in result.theorems:
                    self._listener.on_theorem(kernel.report.name, check.name, theorem)
        if kernel.report.diagnostics:
            self._posted = float("-inf")  # a finding does not wait for the next kernel
        if kernel.report.final and kernel.is_repeatable:
            known.keep(position, kernel.report, kernel.is_self_contained)

    def _resume(self, checkpoint: Checkpoint) -> None:
        """Takes over the finished reports if they are of the same text, and closes the one that was open."""
        count = len(checkpoint.report.kernels) - len(self._left_out.reports)
        earlier = replace(checkpoint.report, kernels=checkpoint.report.kernels[:count])
        if (earlier.sources, earlier.inputs, count) != (self._sources, self._inputs, len(self._kernels)):
            return
        self._notices |= dict.fromkeys(earlier.notices)
        task = checkpoint.task
        self._is_repeatable = earlier.is_repeatable and task is None
        bare = self._comments.added_to([replace(report, diagnostics=()) for report in earlier.kernels])
        for position, (kernel, report) in enumerate(zip(self._kernels, earlier.kernels, strict=True)):
            stopped = task.check if task and position == task.kernel else None
            if report.final:
                own = tuple(each for each in report.diagnostics if each not in bare[position].diagnostics)
                kernel.report = replace(report, diagnostics=own)
            elif task == Task(position, None):
                kernel.give_up(checkpoint.reason)
            else:
                kernel.resume(report, stopped, checkpoint.reason)
        self._post()
        for kernel in self._kernels:
            if not any(map(kernel.awaits, self._unit.checks)):
                kernel.lower()  # for the part of its report that belongs to no check

    def _budget(self, position: int, check: CheckName | None) -> KernelBudget:
        """The first check has the whole time limit, and the others share as much again."""
        later = [each.name for each in self._unit.checks[1:]]
        return KernelBudget(
            self._settings.time_limit / (len(later) if check in later else 1),
            self._listener.cancelled,
            megabytes=self._settings.memory_limit,
            announce=partial(self._listener.on_limits, Task(position, check)),
        )

    def _announce(self, kernel: KernelCheck) -> None:
        self._listener.progress(f"Checking {kernel.report.name}")
        if time.monotonic() - self._posted > _SECONDS_BETWEEN_QUIET_REPORTS:
            self._post()

    def _post(self) -> None:
        self._posted = time.monotonic()
        self._listener.on_report(self._state())

    def _state(self) -> UnitReport:
        own = self._comments.added_to([kernel.report for kernel in self._kernels])
        return UnitReport(
            (*own, *self._left_out.reports),
            sources=self._sources,
            notices=tuple(self._notices),
            inputs=self._inputs,
            unwatched_inputs=self._unwatched,
            is_repeatable=self._is_repeatable and all(kernel.is_repeatable for kernel in self._kernels),
        )
