"""The `cuq` section of the editor's settings."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from cuq_lsp.analysis.settings import Settings

_MOST_WORKERS = 16
_KEYS = frozenset(
    ["checks", "timeLimit", "memoryLimit", "coqPath", "workers", "cache", "codeLens", "inlayHints"]
)


@dataclass(frozen=True)
class Config:
    analysis: Settings = field(default_factory=Settings)
    workers: int = 2
    code_lens: bool = True
    inlay_hints: bool = False

    @staticmethod
    def read(*layers: object) -> "Config":
        """Later layers override earlier ones. A missing or unusable value gets its default."""
        section = {key: value for layer in layers for key, value in (section_of(layer) or {}).items()}
        chosen = {
            "time-limit": section.get("timeLimit"),
            "memory-limit": section.get("memoryLimit"),
            "checks": section.get("checks"),
        }
        coq, workers = section.get("coqPath"), section.get("workers")
        return Config(
            analysis=replace(
                Settings().for_project(chosen),
                use_cache=section.get("cache") is not False,
                coq=os.path.expanduser(coq) if isinstance(coq, str) and coq else None,
            ),
            workers=min(workers, _MOST_WORKERS) if type(workers) is int and workers > 0 else Config.workers,
            code_lens=section.get("codeLens") is not False,
            inlay_hints=section.get("inlayHints") is True,
        )


def section_of(settings: object) -> Mapping[str, object] | None:
    """Editors send it with or without its name. None if the settings are all those of other tools."""
    if not isinstance(settings, Mapping):
        return None
    if "cuq" in settings:
        return settings["cuq"] if isinstance(settings["cuq"], Mapping) else None
    return settings if _KEYS & settings.keys() else None
