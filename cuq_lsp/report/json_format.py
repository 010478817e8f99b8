"""`check --format json`. Later releases may add fields, and never change or remove one."""

import json
from collections.abc import Sequence

from cuq_lsp.base.spans import Span
from cuq_lsp.report.findings import Diagnostic, KernelReport, UnitReport
from cuq_lsp.report.headlines import check_detail
from cuq_lsp.report.paths import shown

_VERSION = 1


def render_json(reports: Sequence[UnitReport]) -> str:
    document = {
        "version": _VERSION,
        "kernels": [_kernel(kernel) for report in reports for kernel in report.kernels],
        "errors": [
            {"file": shown(failure.file), "message": failure.message}
            for report in reports
            for failure in report.failures
        ],
    }
    return json.dumps(document, indent=2)


def verdicts_by_check(kernel: KernelReport) -> dict[str, dict[str, str]]:
    return {check.name: {"verdict": check.verdict, "detail": check_detail(check)} for check in kernel.checks}


def _kernel(kernel: KernelReport) -> dict[str, object]:
    return {
        "name": kernel.name,
        "file": shown(kernel.span.file),
        "line": kernel.span.line,
        "verdict": kernel.verdict,
        "detail": kernel.detail,
        "seconds": round(kernel.seconds, 3),
        "checks": verdicts_by_check(kernel),
        "needs": kernel.needs,
        "assumptions": [f"{assumption.text} ({assumption.reason})" for assumption in kernel.assumptions],
        "diagnostics": [_diagnostic(diagnostic) for diagnostic in kernel.diagnostics],
    }


def _diagnostic(diagnostic: Diagnostic) -> dict[str, object]:
    return {
        "code": diagnostic.code,
        "severity": diagnostic.severity,
        "message": diagnostic.message,
        "confirmed": diagnostic.confirmed,
        **({} if diagnostic.in_baseline is None else {"in_baseline": diagnostic.in_baseline}),
        **_place(diagnostic.span),
        "related": [{**_place(related.span), "message": related.message} for related in diagnostic.related],
        "fixes": [
            {
                "title": fix.title,
                "preferred": fix.preferred,
                "edits": [{**_place(edit.span), "text": edit.text} for edit in fix.edits],
            }
            for fix in diagnostic.fixes
        ],
    }


def _place(span: Span) -> dict[str, object]:
    return {
        "file": shown(span.file),
        "line": span.line,
        "column": span.column,
        "end_line": span.end_line,
        "end_column": span.end_column,
    }
