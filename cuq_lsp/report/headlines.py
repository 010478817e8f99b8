"""Short labels for verdicts and fixes, shared by the HTML report and the editor."""

from cuq_lsp.report.findings import Diagnostic, KernelReport, Verdict

_HEADLINES = {
    Verdict.PROVED: "Proved in Coq",
    Verdict.PASSED: "Passed by the solver",
    Verdict.BOUNDED: "No violation within bounds",
    Verdict.UNKNOWN: "Not checked",
}


def headline(kernel: KernelReport) -> str:
    if kernel.verdict is not Verdict.VIOLATION:
        return _HEADLINES[kernel.verdict] if kernel.final else "Checking…"
    witnessed = [diagnostic for diagnostic in kernel.diagnostics if diagnostic.trace]
    count = f"{len(witnessed)} violations" if len(witnessed) > 1 else "Violation"
    if witnessed and all(diagnostic.confirmed for diagnostic in witnessed):
        return f"{count} confirmed by Coq"
    return f"{count} found" if kernel.final else f"{count} found, confirming…"


def fix_title(diagnostic: Diagnostic) -> str:
    """The title of the best fix, if there is one."""
    best = max(diagnostic.fixes, key=lambda fix: fix.preferred, default=None)
    return best.title if best else ""
