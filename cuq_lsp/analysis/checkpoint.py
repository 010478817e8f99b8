"""How far a check had come when its process was killed, so that another process can carry on."""

from dataclasses import dataclass

from cuq_lsp.report.findings import UnitReport


@dataclass(frozen=True)
class Checkpoint:
    report: UnitReport  # the last one that was published
    kernel: int  # the position of the kernel that was being checked, which is not tried again
    reason: str
