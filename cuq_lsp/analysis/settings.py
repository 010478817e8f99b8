"""The limits and options of the analysis. A project may set the limits, and never names a program."""

from collections.abc import Mapping
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Settings:
    time_limit: float = 60.0  # seconds for one kernel
    memory_limit: int = 1024  # megabytes for one kernel
    use_cache: bool = True
    coq: str | None = None  # the path of `coqtop` or `rocq`

    def for_project(self, metadata: Mapping[str, object]) -> "Settings":
        """With the limits of `[package.metadata.cuq]`."""
        return replace(
            self,
            time_limit=_positive(metadata.get("time-limit")) or self.time_limit,
            memory_limit=int(_positive(metadata.get("memory-limit"))) or self.memory_limit,
        )


def _positive(value: object) -> float:
    return value if isinstance(value, int | float) and not isinstance(value, bool) and value > 0 else 0
