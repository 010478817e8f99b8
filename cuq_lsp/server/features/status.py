"""The progress message, and the summary for clients with a status bar."""

from collections import Counter
from collections.abc import Sequence

from cuq_lsp.report.findings import Failure, KernelReport, Verdict
from cuq_lsp.report.verdicts import is_worse
from cuq_lsp.server.features.view import EDITED, View
from cuq_lsp.server.state.checks import Checks, UnitState


def activity(checks: Checks) -> str | None:
    """None while no check runs."""
    running = [state for state in checks.states.values() if state.check]
    if not running:
        return None
    state = next((state for state in running if state.activity), running[0])
    others = f" (and {len(running) - 1} more)" if len(running) > 1 else ""
    return (state.activity or f"Checking {state.unit.name}") + others


def status(views: Sequence[View], busy: bool, covers_workspace: bool) -> dict[str, object]:
    """Both tallies count kernels. `verdicts` is of the files as they are on disk."""
    kernels = [(view, kernel) for view in views for kernel in view.snapshot.report.kernels]
    return {
        "busy": busy,
        "workspace": covers_workspace,
        "verdicts": dict(Counter(kernel.verdict.value for _, kernel in kernels if kernel.final)),
        "states": dict(Counter(state_of(*each) for each in kernels)),
        "problems": [problem(view.state, each) for view in views for each in view.snapshot.report.failures],
    }


def state_of(view: View, kernel: KernelReport) -> str:
    """Its verdict, unless that says too much: "checking", "edited", or "partial" if a check falls short."""
    if stale := view.staleness():
        return "edited" if stale == EDITED else "checking"
    if kernel.verdict is not Verdict.VIOLATION and not kernel.final:
        return "checking"
    is_partial = any(is_worse(check.verdict, kernel.verdict) for check in kernel.checks)
    return (
        "partial"
        if is_partial and kernel.verdict in (Verdict.PROVED, Verdict.PASSED)
        else kernel.verdict.value
    )


def problem(state: UnitState, failure: Failure) -> str:
    return f"{state.unit.name} was not checked: {failure.message}"
