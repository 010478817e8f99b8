"""Checks whole units, keeping Coq warm and reusing what a save left unchanged."""

import logging
import time
from collections import OrderedDict
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from cuq_lsp.analysis.cache import ResultCache
from cuq_lsp.analysis.decide import Decider
from cuq_lsp.analysis.examine import Examination, Examined
from cuq_lsp.analysis.loose_comments import LooseComments
from cuq_lsp.analysis.messages import not_checked
from cuq_lsp.analysis.moved import Movement
from cuq_lsp.analysis.narration import user_span
from cuq_lsp.analysis.referee import Referee
from cuq_lsp.analysis.settings import Settings
from cuq_lsp.assume.subject import prepare
from cuq_lsp.base.budget import Budget, KernelBudget, OutOfMemory, OutOfTime
from cuq_lsp.base.spans import Span
from cuq_lsp.base.text import digest, read_source
from cuq_lsp.coq.export import export
from cuq_lsp.coq.theorems import Script
from cuq_lsp.kernel.pretty import pretty
from cuq_lsp.lower import CannotLower, Lowerer
from cuq_lsp.report.findings import Failure, KernelReport, UnitReport, Verdict
from cuq_lsp.rust import Compiled, CompileError, KernelSource, ToolMissing, Unit, compile_unit

_log = logging.getLogger(__name__)

_Theorems = list[tuple[str, Script]]

_UNITS_REMEMBERED = 32
_SECONDS_BETWEEN_QUIET_REPORTS = 0.25


@dataclass(frozen=True)
class _Previous:
    """The last check of a unit: its text, and each report with all else that it depends on."""

    sources: Mapping[str, str]
    kernels: dict[object, tuple[Span, KernelReport]]


class Analyzer:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._progress: Callable[[str], None] = _ignore
        cache = ResultCache(settings.use_cache)
        self._decider = Decider(cache)
        self._referee = Referee(settings.coq, cache, lambda doing: self._progress(doing))
        self._previous: OrderedDict[Unit, _Previous] = OrderedDict()

    def warm_up(self) -> None:
        """Starts Coq in the background."""
        self._referee.warm_up()

    def check(
        self,
        unit: Unit,
        on_report: Callable[[UnitReport], None] = lambda _: None,
        cancelled: Callable[[], bool] = lambda: False,
        progress: Callable[[str], None] = lambda _: None,
    ) -> UnitReport:
        """`on_report` gets the states before the last, which is returned. Raises only `Cancelled`."""
        self._progress = progress
        return self._check(unit, on_report, cancelled, None)

    def theorems(
        self, unit: Unit, cancelled: Callable[[], bool] = lambda: False
    ) -> tuple[UnitReport, _Theorems]:
        """Also gives each kernel's proof or refutations, under its name."""
        self._previous.pop(unit, None)
        theorems: _Theorems = []
        return self._check(unit, lambda _: None, cancelled, theorems), theorems

    def export(
        self, unit: Unit, folder: Path, cancelled: Callable[[], bool] = lambda: False
    ) -> dict[str, Path]:
        """The first file of each kernel that has a theorem."""
        _, theorems = self.theorems(unit, cancelled)
        files = zip((name for name, _ in theorems), export(folder, theorems), strict=True)
        return dict(reversed(list(files)))

    def show_kernel(self, unit: Unit, name: str, cancelled: Callable[[], bool] = lambda: False) -> str:
        """The kernel as it is checked."""
        try:
            compiled = compile_unit(unit, Budget(cancelled=cancelled))
            for source in compiled.kernels:
                if source.name == name:
                    return pretty(prepare(compiled, source, Lowerer(compiled).lower(source)).lowered)
        except (CompileError, ToolMissing, OutOfTime, CannotLower) as error:
            return f"// {error}\n"
        return f"// There is no kernel named {name}.\n"

    def close(self) -> None:
        self._referee.close()

    def _check(
        self,
        unit: Unit,
        on_report: Callable[[UnitReport], None],
        cancelled: Callable[[], bool],
        theorems: _Theorems | None,
    ) -> UnitReport:
        settings = self._settings.for_project(unit.settings)
        try:
            compiled = compile_unit(
                unit,
                Budget(max(settings.time_limit, Settings.time_limit), cancelled),
                progress=self._progress,
            )
        except (CompileError, ToolMissing, OutOfTime, OSError) as error:
            return self._failed(unit, error)
        return self._check_kernels(compiled, settings, on_report, cancelled, theorems)

    def _check_kernels(
        self,
        compiled: Compiled,
        settings: Settings,
        on_report: Callable[[UnitReport], None],
        cancelled: Callable[[], bool],
        theorems: _Theorems | None,
    ) -> UnitReport:
        lowerer, comments = Lowerer(compiled), LooseComments(compiled)
        keys = [_dependencies(compiled, lowerer, source, comments) for source in compiled.kernels]
        reports = self._carried_over(compiled, keys)
        board = _Board(compiled, comments, reports, on_report)
        kept = self._remember(compiled)
        for position, (source, key) in enumerate(zip(compiled.kernels, keys, strict=True)):
            if not reports[position].final:
                self._progress(f"Checking {source.name}")
                board.post(position, reports[position], urgent=False)
                budget = KernelBudget(settings.time_limit, cancelled, megabytes=settings.memory_limit)
                examined = self._examine(
                    compiled, lowerer, source, comments, budget, partial(board.post, position)
                )
                reports[position] = examined.report
                board.notices += examined.notices
                if theorems is not None:
                    theorems += [(source.name, make()) for make in examined.theorems]
                if not examined.is_repeatable:
                    continue
            kept[key] = source.item_span, reports[position]
        return board.state()

    def _examine(
        self,
        compiled: Compiled,
        lowerer: Lowerer,
        source: KernelSource,
        comments: LooseComments,
        budget: Budget,
        on_report: Callable[[KernelReport], None],
    ) -> Examined:
        try:
            subject = prepare(compiled, source, lowerer.lower(source, budget))
            return Examination(
                subject, comments.allows, self._decider, self._referee, budget, on_report
            ).run()
        except CannotLower as error:
            return Examined(_unknown(source, error.reason, user_span(compiled, filter(None, [error.span]))))
        except (OutOfTime, OutOfMemory, ToolMissing, OSError) as error:
            return Examined(_unknown(source, str(error)), is_repeatable=False)
        except Exception as error:
            _log.exception("checking %s failed", source.name)
            return Examined(
                _unknown(source, f"a fault in Cuq stopped the check ({error!r})"), is_repeatable=False
            )

    def _carried_over(self, compiled: Compiled, keys: list[object]) -> list[KernelReport]:
        """The previous report of each kernel that is unchanged, and a placeholder for the others."""
        previous = self._previous.get(compiled.unit, _Previous(compiled.sources, {}))
        movement = Movement(previous.sources, compiled.sources)

        def carried(source: KernelSource, key: object) -> KernelReport | None:
            span, report = previous.kernels.get(key, (None, None))
            if span is None or report is None or not movement.keeps(span, source.item_span):
                return None
            # Messages and fixes also depend on text outside the kernel, such as imports.
            return movement.carry(report) if movement.comments_only or not report.diagnostics else None

        return [
            carried(source, key)
            or KernelReport(source.name, source.name_span, Verdict.UNKNOWN, "being checked", final=False)
            for source, key in zip(compiled.kernels, keys, strict=True)
        ]

    def _remember(self, compiled: Compiled) -> dict[object, tuple[Span, KernelReport]]:
        self._previous.pop(compiled.unit, None)
        self._previous[compiled.unit] = _Previous(compiled.sources, {})
        if len(self._previous) > _UNITS_REMEMBERED:
            self._previous.popitem(last=False)
        return self._previous[compiled.unit].kernels

    def _failed(self, unit: Unit, error: Exception) -> UnitReport:
        previous = self._previous.get(unit)
        files = [str(unit.root), *(previous.sources if previous else ())]
        failure = Failure(str(unit.root), str(error))
        if isinstance(error, CompileError):
            file, line = (error.span.file, f" (line {error.span.line})") if error.span else (failure.file, "")
            failure = Failure(file, f"does not compile: {error.message}{line}", is_compile_error=True)
        return UnitReport(failures=(failure,), sources=_digests(unit, {}, [*files, failure.file]))


class _Board:
    """The current reports of a unit's kernels."""

    def __init__(
        self,
        compiled: Compiled,
        comments: LooseComments,
        reports: list[KernelReport],
        on_report: Callable[[UnitReport], None],
    ) -> None:
        self._comments = comments
        self._reports = reports
        self._on_report = on_report
        self._sources = _digests(compiled.unit, compiled.sources, [])
        self._posted = float("-inf")
        self.notices: list[str] = []

    def post(self, position: int, report: KernelReport, *, urgent: bool = True) -> None:
        self._reports[position] = report
        if urgent or time.monotonic() - self._posted > _SECONDS_BETWEEN_QUIET_REPORTS:
            self._posted = time.monotonic()
            self._on_report(self.state())

    def state(self) -> UnitReport:
        kernels = tuple(self._comments.added_to(self._reports))
        return UnitReport(kernels, (), self._sources, tuple(dict.fromkeys(self.notices)))


def _dependencies(
    compiled: Compiled, lowerer: Lowerer, source: KernelSource, comments: LooseComments
) -> object:
    """What decides a kernel's report, apart from its own text and from positions."""
    return (
        source.name,
        source.mir_path,
        lowerer.fingerprint(source),
        compiled.backend,
        tuple(comment.body for comment in source.comments),
        tuple((launch.block, launch.grid) for launch in source.launches),
        source.requires,
        tuple((allow.codes, allow.reason, allow.subject) for allow in comments.allows),
    )


def _digests(unit: Unit, texts: Mapping[str, str], others: list[str]) -> dict[str, str]:
    digests = {file: digest(text) for file, text in texts.items()}
    for file in {*others, *([str(unit.cargo.manifest)] if unit.cargo else [])} - digests.keys():
        with suppress(OSError):
            digests[file] = digest(read_source(file))
    return digests


def _unknown(source: KernelSource, reason: str, span: Span | None = None) -> KernelReport:
    diagnostic = not_checked(reason, span or source.name_span)
    return KernelReport(source.name, source.name_span, Verdict.UNKNOWN, reason, diagnostics=(diagnostic,))


def _ignore(doing: str) -> None:
    pass
