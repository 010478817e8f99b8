"""Compiles and checks whole crates, with one Coq process and one result cache across saves."""

import gc
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from cuq_lsp import lower
from cuq_lsp.analysis.checkpoint import Checkpoint
from cuq_lsp.analysis.inputs import digests_on_disk, inputs_of_failure
from cuq_lsp.analysis.reuse import History
from cuq_lsp.analysis.selection import Selection
from cuq_lsp.analysis.settings import Settings
from cuq_lsp.analysis.theorem import Theorem, export_theorems
from cuq_lsp.analysis.unit_check import Listener, UnitCheck
from cuq_lsp.assume import comments
from cuq_lsp.assume.subject import prepare
from cuq_lsp.base.budget import SET_UP_MEGABYTES, KernelBudget, OutOfMemory, OutOfTime
from cuq_lsp.checks.common.cache import ResultCache
from cuq_lsp.checks.common.coq_client import CoqClient
from cuq_lsp.checks.registry import enabled
from cuq_lsp.kernel.pretty import pretty
from cuq_lsp.report.findings import CheckName, Failure, KernelReport, UnitReport, Verdict
from cuq_lsp.rust import CompileError, ToolMissing, Unit, compile_unit

# A search makes millions of short-lived objects; at Python's default a quarter of it is collection.
_OBJECTS_BETWEEN_COLLECTIONS = 400_000


class Analyzer:
    def __init__(self, settings: Settings) -> None:
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        self._settings = settings
        self._listener = Listener()
        self._cache = ResultCache(settings.use_cache)
        self._coq = CoqClient(settings.coq, self._cache, lambda doing: self._listener.progress(doing))
        self._history = History()

    def warm_up(self) -> None:
        """Does ahead of time what the first check would wait for. Coq starts in the background."""
        self._coq.warm_up()
        lower.warm_up()
        comments.warm_up()
        for check in enabled(self._settings.checks):
            check.warm_up()

    def check(
        self,
        unit: Unit,
        on_report: Callable[[UnitReport], None] = Listener.on_report,
        cancelled: Callable[[], bool] = Listener.cancelled,
        progress: Callable[[str], None] = Listener.progress,
    ) -> UnitReport:
        """`on_report` gets the states before the last, which is returned. Raises only `Cancelled`."""
        return self.run(unit, Listener(on_report, cancelled, progress))

    def run(
        self,
        unit: Unit,
        listener: Listener,
        checkpoint: Checkpoint | None = None,
        *,
        early: bool = False,
        selection: Selection | None = None,
        history: History | None = None,
    ) -> UnitReport:
        """Like `check`, and can carry on from where other processes got to.

        If `early`, it does without Coq for as long as Coq's theory is being built.
        """
        self._listener, started = listener, time.time_ns()
        try:
            compiled = compile_unit(unit, self._unit_budget(unit, listener), progress=listener.progress)
            lower.try_toolchain(compiled, self._unit_budget(unit, listener))
        except (CompileError, ToolMissing, OutOfTime, OutOfMemory, OSError) as error:
            failure = _failure(unit, error)
            files = [str(unit.root), failure.file, *self._history.files(unit)]
            inputs = inputs_of_failure(unit, error, started)
            return UnitReport(failures=(failure,), sources=digests_on_disk(unit, files), inputs=inputs)
        self._coq.is_patient = not early
        if not early:
            with self._unit_budget(unit, listener).off_the_clock() as set_up:
                self._coq.wait_for_build(set_up)
        settings = self._settings.for_project(unit.settings)
        settings = replace(settings, selection=selection or settings.selection)
        check = UnitCheck(compiled, settings, self._cache, self._coq, listener)
        return check.run(history or self._history, checkpoint)

    def theorems(
        self,
        unit: Unit,
        listener: Listener,
        checkpoint: Checkpoint | None = None,
        selection: Selection | None = None,
    ) -> tuple[UnitReport, list[Theorem]]:
        """Also gives the proof or refutations of each check of each kernel."""
        if checkpoint:  # theorems were lost with the process, so only what had none stays settled
            kernels = tuple(map(_without_theorems, checkpoint.report.kernels))
            checkpoint = replace(checkpoint, report=replace(checkpoint.report, kernels=kernels))
        found: list[Theorem] = []
        collecting = replace(listener, on_theorem=lambda *theorem: found.append(Theorem(*theorem)))
        return self.run(unit, collecting, checkpoint, selection=selection, history=History()), found

    def export(
        self, unit: Unit, name: str, folder: Path, listener: Listener, checkpoint: Checkpoint | None = None
    ) -> dict[CheckName, Path]:
        """The first file of each check that has a theorem about this kernel."""
        _, found = self.theorems(unit, listener, checkpoint, Selection(globs=(name,)))
        theorems = [each for each in found if each.kernel == name]
        files = zip((each.check for each in theorems), export_theorems(folder, theorems), strict=True)
        return dict(reversed(list(files)))

    def show_kernel(self, unit: Unit, name: str, listener: Listener) -> str:
        """The kernel as it is checked."""
        budget = self._unit_budget(unit, listener)
        try:
            compiled = compile_unit(unit, budget)
            for source in compiled.kernels:
                if source.name == name:
                    return pretty(prepare(compiled, source, lower.Lowerer(compiled), budget).lowered)
        except (CompileError, ToolMissing, OutOfTime, OutOfMemory, lower.CannotLower) as error:
            return f"// {error}\n"
        return f"// There is no kernel named {name}.\n"

    def forget(self, unit: Unit) -> None:
        """Its next check reuses no report."""
        self._history.forget(unit)

    def close(self) -> None:
        self._coq.close()

    def _unit_budget(self, unit: Unit, listener: Listener) -> KernelBudget:
        """rustc works on the whole crate, so a tight limit for each kernel does not bind it."""
        settings = self._settings.for_project(unit.settings)
        return KernelBudget(
            max(settings.time_limit, Settings.time_limit),
            listener.cancelled,
            megabytes=max(settings.memory_limit, SET_UP_MEGABYTES),
            announce=partial(listener.on_limits, None),
        )


def _without_theorems(kernel: KernelReport) -> KernelReport:
    checks = tuple(
        replace(each, final=each.final and each.verdict is Verdict.UNKNOWN) for each in kernel.checks
    )
    return replace(kernel, checks=checks, final=all(each.final for each in checks))


def _failure(unit: Unit, error: Exception) -> Failure:
    if not isinstance(error, CompileError):
        return Failure(str(unit.root), str(error))
    file, line = (error.span.file, f" (line {error.span.line})") if error.span else (str(unit.root), "")
    return Failure(file, f"does not compile: {error.message}{line}", is_compile_error=True)
