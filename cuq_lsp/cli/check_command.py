"""One run of `check`: finds the crates, checks and perhaps fixes them, and prints the result."""

import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from cuq_lsp.base.version import version
from cuq_lsp.checks.pages import page
from cuq_lsp.cli.fixing import Fixer
from cuq_lsp.cli.runner import Runner
from cuq_lsp.cli.targets import require_kernels, resolve
from cuq_lsp.cli.terminal import Terminal, note
from cuq_lsp.report import html
from cuq_lsp.report.findings import Fix, Severity, UnitReport
from cuq_lsp.report.json_format import render_json
from cuq_lsp.report.paths import shown
from cuq_lsp.report.printable import printable
from cuq_lsp.report.sarif import render_sarif
from cuq_lsp.report.text import render_summary, render_text
from cuq_lsp.rust import Unit


class CheckCommand:
    def __init__(self, options: Namespace, runner: Runner) -> None:
        self._options = options
        self._runner = runner
        self._terminal = Terminal("utf-8" if options.format == "html" else None)

    def run(self) -> list[UnitReport]:
        units, failures = resolve(self._options.paths)
        reports = [UnitReport(failures=(failure,)) for failure in failures]
        columns = (
            BarColumn(),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
            TextColumn("{task.description}", markup=False),
        )
        console = Console(stderr=True)
        with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
            reports += self._reports(units, bar)
        self._print(reports)
        if self._options.watch and not self._terminal.has_reader:
            sys.exit(self.status(reports))
        return reports

    def _reports(self, units: list[Unit], bar: Progress) -> Iterator[UnitReport]:
        task = bar.add_task("", total=len(units))

        def progress(doing: str) -> None:
            bar.update(task, description=printable(doing))

        def check_again(unit: Unit) -> UnitReport:
            [report] = self._runner.check([unit], progress)
            return report

        reports = list(bar.track(self._runner.check(units, progress), len(units), task_id=task))
        if self._options.fix:
            reports = Fixer(check_again, self._announce).fix(units, reports)
        for unit, report in zip(units, reports, strict=True):
            yield require_kernels(report, unit, self._options.paths)

    def _announce(self, fix: Fix) -> None:
        span = fix.edits[-1].span
        note(f"fixed {shown(span.file)}:{span.line}: {fix.title}")

    def _print(self, reports: Sequence[UnitReport]) -> None:
        match self._options.format:
            case "json":
                self._terminal.print(render_json(reports))
            case "sarif":
                self._terminal.print(render_sarif(reports, version(), page))
            case "html":
                self._terminal.print(html.render(reports))
            case _:
                lines = (line for report in reports for line in render_text(report))
                self._terminal.print(*lines, render_summary(reports))
        for notice in dict.fromkeys(notice for report in reports for notice in report.notices):
            note(f"note: {notice}")

    def status(self, reports: Sequence[UnitReport]) -> int:
        if any(report.failures for report in reports):
            return 2
        kernels = [kernel for report in reports for kernel in report.kernels]
        if unmet := [each for required in self._options.require for each in required.complaints(kernels)]:
            note("\n".join(dict.fromkeys(unmet)))
            return 1
        severities = {diagnostic.severity for kernel in kernels for diagnostic in kernel.diagnostics}
        return int(bool(severities - {Severity.INFORMATION}))
