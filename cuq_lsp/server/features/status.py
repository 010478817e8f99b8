"""The progress message, and the summary for clients with a status bar."""

from collections import Counter

from cuq_lsp.report.findings import Failure
from cuq_lsp.server.state.checks import Checks, UnitState


def activity(checks: Checks) -> str | None:
    """None while no check runs."""
    running = [state for state in checks.states.values() if state.check]
    if not running:
        return None
    state = next((state for state in running if state.activity), running[0])
    others = f" (and {len(running) - 1} more)" if len(running) > 1 else ""
    return (state.activity or f"Checking {state.unit.name}") + others


def status(checks: Checks) -> dict[str, object]:
    states = checks.states.values()
    kernels = (kernel for state in states for kernel in state.snapshot.report.kernels if kernel.final)
    return {
        "busy": checks.busy,
        "verdicts": dict(Counter(kernel.verdict.value for kernel in kernels)),
        "problems": [problem(state, each) for state in states for each in state.snapshot.report.failures],
    }


def problem(state: UnitState, failure: Failure) -> str:
    return f"{state.unit.name} was not checked: {failure.message}"
