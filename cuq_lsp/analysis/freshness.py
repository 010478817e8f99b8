"""Whether a report still describes the files on disk."""

from cuq_lsp.base.contents import are_current
from cuq_lsp.base.text import digest, read_if_present
from cuq_lsp.report.findings import UnitReport


def is_current(report: UnitReport) -> bool:
    """A file can change after the compiler read it and before its folder is watched."""
    return are_current(report.inputs) and all(
        digest(read_if_present(path) or "") == checked for path, checked in report.sources.items()
    )
