"""How far a check had come when its process was killed, so that another process can carry on."""

from dataclasses import dataclass

from cuq_lsp.report.findings import CheckName, UnitReport


@dataclass(frozen=True)
class Task:
    """Work that has limits of its own."""

    kernel: int  # its position in the report
    check: CheckName | None  # None for its lowering


@dataclass(frozen=True)
class Checkpoint:
    report: UnitReport  # the last one that was published
    task: Task  # the one that was running, which is not tried again
    reason: str
