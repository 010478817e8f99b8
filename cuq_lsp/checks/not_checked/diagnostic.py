"""Words the reason why a kernel was not checked."""

from cuq_lsp.base.spans import Span
from cuq_lsp.report.findings import Code, Diagnostic, Severity


def not_checked(reason: str, span: Span) -> Diagnostic:
    return Diagnostic(Code.NOT_CHECKED, Severity.INFORMATION, f"Not checked: {reason.rstrip('.')}.", span)
