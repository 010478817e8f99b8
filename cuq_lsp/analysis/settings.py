"""The limits and options of the analysis. A project may set limits and checks, and never names a program."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from cuq_lsp.analysis.selection import Selection
from cuq_lsp.report.findings import CheckName


@dataclass(frozen=True)
class Settings:
    time_limit: float = 60.0  # seconds for one kernel
    memory_limit: int = 1024  # megabytes for one kernel
    use_cache: bool = True
    coq: str | None = None  # the path of `coqtop` or `rocq`
    checks: tuple[CheckName, ...] = tuple(CheckName)
    checks_from_flag: bool = False  # then a project's choice gives way
    selection: Selection = field(default_factory=Selection)

    def for_project(self, metadata: Mapping[str, object]) -> "Settings":
        """With the limits and checks of `[package.metadata.cuq]`."""
        return replace(
            self,
            time_limit=_positive(metadata.get("time-limit")) or self.time_limit,
            memory_limit=int(_positive(metadata.get("memory-limit"))) or self.memory_limit,
            checks=self.checks if self.checks_from_flag else _checks(metadata.get("checks")) or self.checks,
        )


def _checks(value: object) -> tuple[CheckName, ...]:
    """Nothing if one is misspelt, since the rest may not be what was meant."""
    if isinstance(value, list) and all(name in tuple(CheckName) for name in value):
        return tuple(map(CheckName, value))
    return ()


def _positive(value: object) -> float:
    return value if isinstance(value, int | float) and not isinstance(value, bool) and value > 0 else 0
