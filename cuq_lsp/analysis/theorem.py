"""What Coq was asked to accept in one check of one kernel, for `export`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cuq_lsp.coq.export import export
from cuq_lsp.coq.theorems import Script
from cuq_lsp.report.findings import CheckName


@dataclass(frozen=True)
class Theorem:
    kernel: str
    check: CheckName
    script: Script

    @property
    def title(self) -> str:
        return self.kernel if self.check is CheckName.RACES else f"{self.kernel} ({self.check})"


def export_theorems(folder: Path, theorems: Sequence[Theorem]) -> list[Path]:
    return export(folder, [(theorem.title, theorem.script) for theorem in theorems])
