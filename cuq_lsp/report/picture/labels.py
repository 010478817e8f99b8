"""The words beside a trace's steps, shared by the diagram and the text."""

from cuq_lsp.base.spans import Span
from cuq_lsp.report.findings import Fix, Trace, TraceStep


def caption(trace: Trace, step: TraceStep) -> list[str]:
    """The phrases of a step's small print."""
    line = [f"line {step.span.line}"] if step.span else []
    return [f"{step.kind} {step.qualifiers}".strip(), *line, *round_label(trace, step)]


def round_label(trace: Trace, step: TraceStep) -> list[str]:
    """Nothing if no loop has gone round yet."""
    has_repeated = any((each.loop_round or 0) > 1 for each in trace.steps)
    return [f"round {step.loop_round}"] if step.loop_round and has_repeated else []


def badge(step: TraceStep) -> str:
    """What is wrong at a step of the violation."""
    words = {"fail": "fault", "misuse": "fault", "undefined": "unset", "use": "used"}
    return "stuck" if step.kind in ("barrier", "loop", "wait") else words.get(step.kind, "race")


def fix_labels(trace: Trace, fix: Fix | None) -> dict[int, str]:
    """By the last step of each lane whose line the fix edits, or else by the step nearest to an edit."""
    if fix is None:
        return {}
    edits = [edit.span for edit in fix.edits if not edit.text.lstrip().startswith("//")]
    distances = [
        (_lines_between(step.span, edit), not step.in_violation, -position, edit.line)
        for position, step in enumerate(trace.steps)
        for edit in edits
        if step.span and step.span.file == edit.file
    ]
    if not distances:
        return {}
    distance, _, nearest, line = min(distances)
    if distance:
        return {-nearest: f"Fix at line {line}: {fix.title}"}
    edited = (-position for distance, _, position, _ in sorted(distances, reverse=True) if not distance)
    return dict.fromkeys({trace.steps[at].thread: at for at in edited}.values(), f"Fix: {fix.title}")


def _lines_between(one: Span, other: Span) -> int:
    return max(0, one.line - other.end_line, other.line - one.end_line)
