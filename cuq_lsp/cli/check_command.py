"""`check`: finds the crates, checks and perhaps fixes them, prints the results and judges them."""

import sys
from argparse import Namespace
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from cuq_lsp.analysis.selection import Selection, matches
from cuq_lsp.cli.baseline import Baseline
from cuq_lsp.cli.checker import Checker
from cuq_lsp.cli.fixing import Fixer
from cuq_lsp.cli.outputs import Output
from cuq_lsp.cli.progress_bar import ProgressBar
from cuq_lsp.cli.requirements import Shortfall, in_words
from cuq_lsp.cli.targets import require_kernels, resolve
from cuq_lsp.cli.terminal import Terminal, note
from cuq_lsp.cli.update import Update
from cuq_lsp.report.findings import Failure, Fix, KernelReport, Severity, UnitReport
from cuq_lsp.report.paths import shown
from cuq_lsp.report.verdicts import stopped
from cuq_lsp.rust import Unit


class CheckRun:
    """One pass over the paths. `--watch` makes many."""

    def __init__(self, options: Namespace, selection: Selection, checker: Checker) -> None:
        self._options = options
        self._selection = selection
        self._checker = checker
        self._terminal = Terminal("utf-8" if options.format in ("html", "github") else None)
        self._output = Output(options)
        self._baseline = options.baseline and Baseline(options.baseline, is_updated=options.update_baseline)
        self._units, self._failures = resolve(options.paths)
        self._latest = [UnitReport()] * len(self._units)  # with the kernels that were not asked about
        self._unfinished = set(range(len(self._units)))
        self._notices: set[str] = set()
        self._bar = ProgressBar(len(self._units))
        self.status = 0

    def run(self) -> list[UnitReport]:
        try:
            with self._bar.shown():
                self._check()
        except KeyboardInterrupt:
            self._stop()
            self._print(self._reports(), [])
            raise
        self._failures += self._unmatched_globs()
        if self._options.update_baseline:
            self._update_baseline()
        reports = self._reports()
        shortfalls = self._shortfalls(_kernels(reports))
        self._print(reports, shortfalls)
        self.status = _status(reports, shortfalls)
        if self._options.watch and not self._terminal.has_reader:
            sys.exit(self.status)
        return reports

    def _check(self) -> None:
        streams = self._output.is_streamed and not (self._options.fix or self._options.update_baseline)
        for update in self._checker.check(self._units, early=streams):
            if isinstance(update, Update):
                self._take(update, streams)
            else:
                self._bar.say(update)
        if self._options.fix:
            asked = list(map(self._asked, self._units, self._latest))
            fixed = Fixer(self._check_again, self._announce).fix(self._units, asked)
            self._latest = [
                replace(whole, failures=each.failures)
                for whole, each in zip(self._latest, fixed, strict=True)
            ]

    def _take(self, update: Update, streams: bool) -> None:
        self._latest[update.unit] = update.report
        self._unfinished -= {update.unit} if update.has_ended else set()
        self._bar.follow(update.unit, update.report, update.has_ended)
        if streams:
            report = self._marked(self._asked(self._units[update.unit], update.report))
            lines = list(self._output.news(report, update.has_ended))
            if lines or set(report.notices) - self._notices:
                with self._bar.hidden():
                    self._terminal.print(*lines)
                    self._note([report])

    def _check_again(self, unit: Unit) -> UnitReport:
        position = self._units.index(unit)
        # What was found before the edit no longer fits the text, should the run be interrupted.
        self._latest[position] = UnitReport()
        self._unfinished.add(position)
        for update in self._checker.check([unit], early=False):
            if isinstance(update, Update):
                self._take(replace(update, unit=position), streams=False)
            else:
                self._bar.say(update)
        return self._asked(unit, self._latest[position])

    def _announce(self, fix: Fix) -> None:
        span = fix.edits[-1].span
        with self._bar.hidden():
            note(f"fixed {shown(span.file)}:{span.line}: {fix.title}")

    def _stop(self) -> None:
        self._latest = [
            replace(
                report, kernels=tuple(stopped(each, "the run was interrupted") for each in report.kernels)
            )
            for report in self._latest
        ]
        message = f"interrupted, with {len(self._unfinished)} of {len(self._units)} crates unfinished"
        self._failures.append(Failure(str(Path.cwd()), message))

    def _reports(self) -> list[UnitReport]:
        reports = [UnitReport(failures=(failure,)) for failure in self._failures]
        for position, (unit, report) in enumerate(zip(self._units, self._latest, strict=True)):
            if position not in self._unfinished:
                report = require_kernels(report, unit, self._options.paths)
            reports.append(self._marked(self._asked(unit, report)))
        return reports

    def _asked(self, unit: Unit, report: UnitReport) -> UnitReport:
        positions = self._selection.positions(unit.root, report)
        return replace(report, kernels=tuple(report.kernels[position] for position in positions))

    def _marked(self, report: UnitReport) -> UnitReport:
        kernels = map(self._baseline.marked, report.kernels) if self._baseline else report.kernels
        return replace(report, kernels=tuple(kernels))

    def _unmatched_globs(self) -> list[Failure]:
        """A misspelt name must not pass for a clean kernel."""
        names = [kernel.name for kernel in _kernels(map(self._asked, self._units, self._latest))]
        unmatched = (glob for glob in self._selection.globs if not any(matches(name, glob) for name in names))
        return [Failure(str(Path.cwd()), f"no kernel matches `{glob}`") for glob in unmatched]

    def _update_baseline(self) -> None:
        reports = self._reports()
        if any(report.failures for report in reports):
            note("the baseline was left as it is, since something could not be checked")
        else:
            self._baseline.update(_kernels(reports), _kernels(self._latest), self._selection)
            note(f"wrote {self._options.baseline}")

    def _shortfalls(self, kernels: Sequence[KernelReport]) -> list[Shortfall]:
        baseline = self._baseline
        accepted = baseline.verdicts if baseline else lambda kernel: {}
        found = [each for required in self._options.require for each in required.unmet(kernels, accepted)]
        if baseline:
            found += [Shortfall(text, kernel) for kernel in kernels for text in baseline.regressions(kernel)]
        return found

    def _print(self, reports: Sequence[UnitReport], shortfalls: Sequence[Shortfall]) -> None:
        self._terminal.print(*self._output.ending(reports, shortfalls))
        self._note(reports)
        for line in in_words(shortfalls):
            note(line)

    def _note(self, reports: Iterable[UnitReport]) -> None:
        for notice in (notice for report in reports for notice in report.notices):
            if notice not in self._notices:
                self._notices.add(notice)
                note(f"note: {notice}")


def _kernels(reports: Iterable[UnitReport]) -> list[KernelReport]:
    return [kernel for report in reports for kernel in report.kernels]


def _status(reports: Sequence[UnitReport], shortfalls: Sequence[Shortfall]) -> int:
    if any(report.failures for report in reports):
        return 2
    new = (each for kernel in _kernels(reports) for each in kernel.diagnostics if not each.in_baseline)
    return int(bool(shortfalls) or any(each.severity is not Severity.INFORMATION for each in new))
