"""A report together with the source texts that its spans refer to."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from cuq_lsp.base.spans import Edit, Span
from cuq_lsp.base.text import digest, read_if_present
from cuq_lsp.report.findings import Code, Diagnostic, Failure, KernelReport, Severity, UnitReport, Verdict
from cuq_lsp.report.verdicts import is_settled, stopped, unchecked


@dataclass(frozen=True)
class Snapshot:
    report: UnitReport = field(default_factory=UnitReport)
    # A file is missing here if it changed again before we could read it. Its findings are not shown.
    texts: Mapping[str, str] = field(default_factory=dict)
    # For the digest of each text that our own fixes lead to, the edits that made it.
    fixed_texts: dict[str, frozenset[Edit]] = field(default_factory=dict)

    def followed_by(self, report: UnitReport) -> "Snapshot":
        if report.sources == self.report.sources and len(self.texts) == len(report.sources):
            return replace(self, report=report)
        texts = {path: self._text(path, checked) for path, checked in report.sources.items()}
        return Snapshot(report, {path: text for path, text in texts.items() if text is not None})

    def _text(self, path: str, checked: str) -> str | None:
        if self.report.sources.get(path) == checked and path in self.texts:
            return self.texts[path]
        text = read_if_present(path)
        return text if text is not None and digest(text) == checked else None

    def abandoned(self, failure: Failure, keep_finished: bool) -> "Snapshot":
        """After a failure, each kernel that has no fresh result of its own is unknown."""
        kernels = tuple(
            stopped(kernel, failure.message)
            if keep_finished and (is_settled(kernel) or kernel.verdict is Verdict.VIOLATION)
            else _unknown(kernel, failure)
            for kernel in self.report.kernels
        )
        return Snapshot(replace(self.report, kernels=kernels, failures=(failure,)), self.texts)

    def kernels_in(self, path: str) -> list[KernelReport]:
        return [kernel for kernel in self.report.kernels if kernel.span.file == path]

    def findings(self) -> Iterator[tuple[KernelReport, Diagnostic]]:
        return ((kernel, diagnostic) for kernel in self.report.kernels for diagnostic in kernel.diagnostics)


def _unknown(kernel: KernelReport, failure: Failure) -> KernelReport:
    # Underlining a compile error is rust-analyzer's job.
    diagnostics = () if failure.is_compile_error else (not_checked(failure, kernel.span),)
    checks = (check.name for check in kernel.checks)
    return replace(unchecked(kernel.name, kernel.span, checks, failure.message), diagnostics=diagnostics)


def not_checked(failure: Failure, span: Span) -> Diagnostic:
    return Diagnostic(Code.NOT_CHECKED, Severity.INFORMATION, f"Not checked: {failure.message}", span)
