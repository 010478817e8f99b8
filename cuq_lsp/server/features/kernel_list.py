"""Every known kernel with its verdicts, worst first, for a client that lists them."""

from collections.abc import Sequence

from lsprotocol import types

from cuq_lsp.base.spans import Span
from cuq_lsp.report.findings import CheckReport, Diagnostic, KernelReport, Verdict
from cuq_lsp.report.headlines import check_detail
from cuq_lsp.report.verdicts import worst_first
from cuq_lsp.server.features.lenses import summary
from cuq_lsp.server.features.status import problem, state_of
from cuq_lsp.server.features.target import target_of
from cuq_lsp.server.features.view import View


def kernel_list(views: Sequence[View], covers_workspace: bool) -> dict[str, object]:
    views = sorted(views, key=lambda view: view.state.unit.root)
    owners = {id(kernel): view for view in views for kernel in view.snapshot.report.kernels}
    kernels = worst_first(kernel for view in views for kernel in view.snapshot.report.kernels)
    return {
        "workspace": covers_workspace,
        "waiting": sum(view.state.outdated and not view.snapshot.report.kernels for view in views),
        "problems": [
            {"message": problem(view.state, each), "uri": view.documents.uri(each.file)}
            for view in views
            for each in view.snapshot.report.failures
        ],
        "kernels": [_kernel(owners[id(kernel)], kernel) for kernel in kernels],
    }


def _kernel(view: View, kernel: KernelReport) -> dict[str, object]:
    is_stale = bool(view.staleness())
    return {
        "name": kernel.name,
        "state": state_of(view, kernel),
        "summary": summary(view, kernel),
        "target": target_of(view, kernel),
        "location": _location(view, kernel.span),
        "findings": [_finding(view, each) for each in kernel.diagnostics],
        "checks": [] if is_stale else [_check(view, each) for each in kernel.checks],
        "needs": kernel.needs,
        "assumptions": [
            {"text": each.text, "reason": each.reason, "location": view.location(each.span)}
            for each in kernel.assumptions
        ],
    }


def _finding(view: View, finding: Diagnostic) -> dict[str, object]:
    return {
        "code": finding.code.value,
        "severity": finding.severity.value,
        "message": finding.message,
        "location": _location(view, finding.span),
        "hasWitness": finding.trace is not None,
    }


def _check(view: View, check: CheckReport) -> dict[str, object]:
    is_known = check.final or check.verdict is Verdict.VIOLATION
    return {
        "name": check.name.value,
        "state": check.verdict.value if is_known else "checking",
        "detail": check_detail(check),
        "location": view.location(check.place),
        "hasTheorem": check.verdict is Verdict.PROVED or any(each.confirmed for each in check.diagnostics),
    }


def _location(view: View, span: Span) -> types.Location:
    """Where its text was edited away, the line that it had."""
    start = types.Position(span.line - 1, 0)
    return view.location(span) or types.Location(view.documents.uri(span.file), types.Range(start, start))
