"""How far a check has come in other processes, so that this one can carry on."""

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
    task: Task | None = None  # the one that was running when its process was killed; it is not tried again
    reason: str = ""
