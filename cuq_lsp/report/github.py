"""`check --format github`: workflow commands, which GitHub Actions shows as annotations on a pull request."""

import os
from pathlib import Path

from cuq_lsp.base.spans import Span
from cuq_lsp.report.findings import Diagnostic, Failure, Severity
from cuq_lsp.report.paths import shown
from cuq_lsp.report.text import notes

_COMMANDS = {Severity.ERROR: "error", Severity.WARNING: "warning", Severity.INFORMATION: "notice"}
_IN_MESSAGE = {"%": "%25", "\r": "%0D", "\n": "%0A"}
_MESSAGE_ESCAPES = str.maketrans(_IN_MESSAGE)
_PROPERTY_ESCAPES = str.maketrans(_IN_MESSAGE | {":": "%3A", ",": "%2C"})


def finding_annotation(kernel: str, diagnostic: Diagnostic) -> str:
    lines = [
        diagnostic.message,
        *(
            f"{_in_repository(each.span.file)}:{each.span.line}: {each.message}"
            for each in diagnostic.related
        ),
        *(f"{label}: {note}" for label, note in notes(diagnostic)),
    ]
    title = f"{diagnostic.code} in {kernel}"
    return annotation(diagnostic.severity, diagnostic.span, title, "\n".join(lines))


def failure_annotation(failure: Failure) -> str:
    return _command(Severity.ERROR, failure.message, file=_in_repository(failure.file), title="not checked")


def annotation(severity: Severity, span: Span, title: str, message: str) -> str:
    """GitHub takes columns only within one line, and counts the last one in."""
    place = {"line": span.line, "endLine": span.end_line}
    if span.line == span.end_line:
        place |= {"col": span.column, "endColumn": max(span.column, span.end_column - 1)}
    return _command(severity, message, file=_in_repository(span.file), **place, title=title)


def _command(severity: Severity, message: str, /, **properties: object) -> str:
    listed = ",".join(f"{key}={str(value).translate(_PROPERTY_ESCAPES)}" for key, value in properties.items())
    return f"::{_COMMANDS[severity]} {listed}::{message.translate(_MESSAGE_ESCAPES)}"


def _in_repository(file: str) -> str:
    """A job may run in a subfolder, but an annotation's path starts at the root."""
    return shown(file, Path(os.environ.get("GITHUB_WORKSPACE", ".")))
