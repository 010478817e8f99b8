"""Converts a report's diagnostics to those of LSP."""

import contextlib
import functools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from lsprotocol import types

from cuq_lsp.base.folders import cache_folder
from cuq_lsp.base.spans import Span
from cuq_lsp.base.text import digest, write_atomically
from cuq_lsp.checks import pages
from cuq_lsp.report.findings import Code, Diagnostic, Severity
from cuq_lsp.server.features.view import View
from cuq_lsp.server.state.snapshot import not_checked

_SEVERITIES = {
    Severity.ERROR: types.DiagnosticSeverity.Error,
    Severity.WARNING: types.DiagnosticSeverity.Warning,
    Severity.INFORMATION: types.DiagnosticSeverity.Information,
}
_FILE_START = types.Range(types.Position(0, 0), types.Position(0, 0))


def diagnostics(views: Iterable[View], path: str) -> list[types.Diagnostic]:
    """A finding that several kernels or targets share is shown once."""
    found = (diagnostic for view in views for diagnostic in _in_file(view, path))
    return list({(str(each.range), each.code, each.message): each for each in found}.values())


def _in_file(view: View, path: str) -> Iterator[types.Diagnostic]:
    for _, diagnostic in view.snapshot.findings():
        if diagnostic.span.file == path and (found := view.range(diagnostic.span)):
            yield convert(view, diagnostic, found)
    report = view.snapshot.report
    if not report.kernels and path == str(view.state.unit.root):
        for failure in report.failures:
            if not failure.is_compile_error:
                yield convert(view, not_checked(failure, Span(path, 1, 1, 1, 1)), _FILE_START)


def convert(view: View, diagnostic: Diagnostic, where: types.Range) -> types.Diagnostic:
    message = diagnostic.message
    if diagnostic.confirmed:
        message = f"{message.removesuffix('.')} (confirmed by Coq)."
    if edited := view.edited_files:
        message += f" Edited since: save {', '.join(map(os.path.basename, edited))} to check again."
    related = [
        types.DiagnosticRelatedInformation(location, each.message)
        for each in diagnostic.related
        if (location := view.location(each.span))
    ]
    return types.Diagnostic(
        range=where,
        message=message,
        severity=_SEVERITIES[diagnostic.severity],
        code=diagnostic.code.value,
        code_description=types.CodeDescription(_page(diagnostic.code).as_uri()),
        source="cuq",
        related_information=related or None,
        data={"confirmed": diagnostic.confirmed},
    )


def _page(code: Code) -> Path:
    """A read-only copy, so that a stray key cannot change the installed one."""
    copy = _place_of_page(code)
    if not copy.exists():
        with contextlib.suppress(OSError):
            copy.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(copy, pages.page(code).encode())
            copy.chmod(0o444)
    return copy


@functools.cache
def _place_of_page(code: Code) -> Path:
    return cache_folder("shown", digest(pages.page(code))[:12]) / f"{code}.md"
