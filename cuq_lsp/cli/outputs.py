"""Prints the results of `check` in one format: line by line as they come, or as one document at the end."""

from argparse import Namespace
from collections.abc import Iterator, Sequence

from rich.text import Text

from cuq_lsp.base.version import version
from cuq_lsp.cli.requirements import Shortfall
from cuq_lsp.report import github, text
from cuq_lsp.report.findings import Diagnostic, Failure, KernelReport, Severity, UnitReport
from cuq_lsp.report.json_format import render_json

_STREAMED = ("text", "github")


class Output:
    """For one run. It gives each line once, however often a report repeats it."""

    def __init__(self, options: Namespace) -> None:
        self._format: str = options.format
        self._verbose: bool = options.verbose
        self._given: set[object] = set()
        self.is_streamed = self._format in _STREAMED

    def news(self, report: UnitReport, has_ended: bool) -> Iterator[Text | str]:
        """The findings of the checks that have ended. Those about comments depend on the whole crate."""
        if not self.is_streamed:
            return
        for failure in filter(self._is_new, report.failures):
            yield self._failure(failure)
        for kernel in report.kernels:
            settled = (each for check in kernel.checks if check.final for each in check.diagnostics)
            for each in kernel.diagnostics if has_ended else settled:
                is_wanted = self._verbose or not each.in_baseline
                if is_wanted and self._is_new((kernel.name, each.code, each.span, each.message)):
                    yield from self._finding(kernel, each)

    def ending(self, reports: Sequence[UnitReport], shortfalls: Sequence[Shortfall]) -> Iterator[Text | str]:
        for report in reports:
            yield from self.news(report, has_ended=True)
        match self._format:
            case "json":
                yield render_json(reports)
            case "sarif":
                from cuq_lsp.checks.pages import page
                from cuq_lsp.report.sarif import render_sarif

                yield render_sarif(reports, version(), page)
            case "html":
                from cuq_lsp.report import html

                yield html.render(reports)
            case "github":
                for each in shortfalls:
                    if each.kernel:
                        yield github.annotation(
                            Severity.ERROR, each.kernel.span, each.kernel.name, each.in_full
                        )
                yield text.render_summary(reports)
            case _:
                yield from text.render_verdicts(reports, verbose=self._verbose)
                yield text.render_summary(reports)

    def _failure(self, failure: Failure) -> Text | str:
        return (
            github.failure_annotation(failure) if self._format == "github" else text.render_failure(failure)
        )

    def _finding(self, kernel: KernelReport, diagnostic: Diagnostic) -> list[Text | str]:
        if self._format == "github":
            return [github.finding_annotation(kernel.name, diagnostic)]
        return [*text.render_finding(diagnostic), ""]

    def _is_new(self, item: object) -> bool:
        is_new = item not in self._given
        self._given.add(item)
        return is_new
