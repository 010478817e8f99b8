"""What a running check tells the command."""

from dataclasses import dataclass

from cuq_lsp.report.findings import UnitReport


@dataclass(frozen=True)
class Update:
    unit: int  # its position
    report: UnitReport
    has_ended: bool


News = Update | str  # a text says what a worker is doing
