"""What a finding is known by from one run to the next, in baselines and SARIF: never by its line."""

import contextlib

from cuq_lsp.base.text import excerpt, read_source
from cuq_lsp.report.findings import Diagnostic


def identity(diagnostic: Diagnostic) -> str:
    """Its code and the source that it underlines, without the spaces that a formatter may change."""
    with contextlib.suppress(OSError):
        source = excerpt(read_source(diagnostic.span.file), diagnostic.span)
        return f"{diagnostic.code}: {''.join(source.split())}"
    return diagnostic.code
