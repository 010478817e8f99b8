"""Short labels for verdicts and fixes, shared by the HTML report and the editor."""

import os

from cuq_lsp.report.findings import CheckReport, Diagnostic, Fix, KernelReport, Verdict
from cuq_lsp.report.verdicts import deciding, is_settled

_HEADLINES = {
    Verdict.PROVED: "Proved in Coq",
    Verdict.PASSED: "Passed by the solver",
    Verdict.BOUNDED: "No violation within bounds",
    Verdict.UNKNOWN: "Not checked",
}


def headline(kernel: KernelReport) -> str:
    if kernel.verdict is not Verdict.VIOLATION:
        return _HEADLINES[kernel.verdict] if is_settled(kernel) else "Checking…"
    witnessed = [diagnostic for diagnostic in kernel.diagnostics if diagnostic.trace]
    count = f"{len(witnessed)} violations" if len(witnessed) > 1 else "Violation"
    if witnessed and all(diagnostic.confirmed for diagnostic in witnessed):
        return f"{count} confirmed by Coq"
    return f"{count} found" if is_settled(kernel) else f"{count} found, confirming…"


def other_checks(kernel: KernelReport) -> list[CheckReport]:
    """Those that the headline does not speak for."""
    return [check for check in kernel.checks if check.name is not deciding(kernel.checks).name]


def check_state(check: CheckReport) -> str:
    return check.verdict if check.final or check.verdict is Verdict.VIOLATION else "checking…"


def check_detail(check: CheckReport) -> str:
    place = f" ({os.path.basename(check.place.file)}:{check.place.line})" if check.place else ""
    return check.detail + place


def best_fix(diagnostic: Diagnostic) -> Fix | None:
    return max(diagnostic.fixes, key=lambda fix: fix.preferred, default=None)
