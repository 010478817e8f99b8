"""What the user can tune."""

from collections.abc import Mapping
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Settings:
    time_limit: float = 60.0  # seconds for one kernel
    memory_limit: int = 1024  # megabytes for one worker
    use_cache: bool = True
    coq: str | None = None  # the path of `coqtop` or `rocq`

    def for_project(self, metadata: Mapping[str, object]) -> "Settings":
        """With the limits of `[package.metadata.cuq]`. A project never names a program."""
        time_limit, memory_limit = metadata.get("time-limit"), metadata.get("memory-limit")
        return replace(
            self,
            time_limit=float(_positive(time_limit) or self.time_limit),
            memory_limit=int(_positive(memory_limit) or self.memory_limit),
        )


def _positive(value: object) -> float | None:
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    return value if isinstance(value, int | float) and is_number and value > 0 else None
