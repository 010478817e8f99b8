"""Compiles and checks whole crates, with one Coq process and one result cache across saves."""

import gc
from collections.abc import Callable
from pathlib import Path

from cuq_lsp import lower
from cuq_lsp.analysis.cache import ResultCache
from cuq_lsp.analysis.coq_client import CoqClient
from cuq_lsp.analysis.decide import Decider
from cuq_lsp.analysis.reuse import History
from cuq_lsp.analysis.settings import Settings
from cuq_lsp.analysis.unit_check import Listener, UnitCheck, digests
from cuq_lsp.assume.subject import prepare
from cuq_lsp.base.budget import Budget, OutOfTime
from cuq_lsp.coq.export import export
from cuq_lsp.coq.theorems import Script
from cuq_lsp.kernel.pretty import pretty
from cuq_lsp.report.findings import Failure, UnitReport
from cuq_lsp.rust import CompileError, ToolMissing, Unit, compile_unit

# A search makes millions of short-lived objects; at Python's default a quarter of it is collection.
_OBJECTS_BETWEEN_COLLECTIONS = 50_000


class Analyzer:
    def __init__(self, settings: Settings) -> None:
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        self._settings = settings
        self._listener = Listener()
        cache = ResultCache(settings.use_cache)
        self._decider = Decider(cache)
        self._coq = CoqClient(settings.coq, cache, lambda doing: self._listener.progress(doing))
        self._history = History()

    def warm_up(self) -> None:
        """Does ahead of time what the first check would wait for. Coq starts in the background."""
        self._coq.warm_up()
        lower.warm_up()
        gc.freeze()

    def check(
        self,
        unit: Unit,
        on_report: Callable[[UnitReport], None] = Listener.on_report,
        cancelled: Callable[[], bool] = Listener.cancelled,
        progress: Callable[[str], None] = Listener.progress,
    ) -> UnitReport:
        """`on_report` gets the states before the last, which is returned. Raises only `Cancelled`."""
        return self._check(unit, Listener(on_report, cancelled, progress))

    def theorems(
        self, unit: Unit, cancelled: Callable[[], bool] = Listener.cancelled
    ) -> tuple[UnitReport, list[tuple[str, Script]]]:
        """Also gives each kernel's proof or refutations, under its name."""
        self._history.forget(unit)
        found: list[tuple[str, Script]] = []
        listener = Listener(cancelled=cancelled, on_theorem=lambda name, make: found.append((name, make())))
        return self._check(unit, listener), found

    def export(
        self, unit: Unit, folder: Path, cancelled: Callable[[], bool] = Listener.cancelled
    ) -> dict[str, Path]:
        """The first file of each kernel that has a theorem."""
        _, theorems = self.theorems(unit, cancelled)
        files = zip((name for name, _ in theorems), export(folder, theorems), strict=True)
        return dict(reversed(list(files)))

    def show_kernel(self, unit: Unit, name: str, cancelled: Callable[[], bool] = Listener.cancelled) -> str:
        """The kernel as it is checked."""
        budget = Budget(cancelled=cancelled)
        try:
            compiled = compile_unit(unit, budget)
            for source in compiled.kernels:
                if source.name == name:
                    return pretty(prepare(compiled, source, lower.Lowerer(compiled), budget).lowered)
        except (CompileError, ToolMissing, OutOfTime, lower.CannotLower) as error:
            return f"// {error}\n"
        return f"// There is no kernel named {name}.\n"

    def close(self) -> None:
        self._coq.close()

    def _check(self, unit: Unit, listener: Listener) -> UnitReport:
        self._listener = listener
        settings = self._settings.for_project(unit.settings)
        # rustc works on the whole crate, so a tight limit for each kernel does not bind it.
        budget = Budget(max(settings.time_limit, Settings.time_limit), listener.cancelled)
        try:
            compiled = compile_unit(unit, budget, progress=listener.progress)
        except (CompileError, ToolMissing, OutOfTime, OSError) as error:
            failure = _failure(unit, error)
            files = [str(unit.root), failure.file, *self._history.files(unit)]
            return UnitReport(failures=(failure,), sources=digests(unit, {}, files))
        return UnitCheck(compiled, settings, self._decider, self._coq, listener).run(self._history)


def _failure(unit: Unit, error: Exception) -> Failure:
    if not isinstance(error, CompileError):
        return Failure(str(unit.root), str(error))
    file, line = (error.span.file, f" (line {error.span.line})") if error.span else (str(unit.root), "")
    return Failure(file, f"does not compile: {error.message}{line}", is_compile_error=True)
