"""The `cuq` section of the editor's settings."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from cuq_lsp.analysis.settings import Settings

_MOST_WORKERS = 16


@dataclass(frozen=True)
class Config:
    analysis: Settings = field(default_factory=Settings)
    workers: int = 2
    code_lens: bool = True
    inlay_hints: bool = False

    @staticmethod
    def read(section: object) -> "Config":
        """Takes the section with or without its name. A missing or unusable value gets its default."""
        if isinstance(section, Mapping) and "cuq" in section:
            section = section["cuq"]
        if not isinstance(section, Mapping):
            return Config()
        limits = {"time-limit": section.get("timeLimit"), "memory-limit": section.get("memoryLimit")}
        coq, workers = section.get("coqPath"), section.get("workers")
        return Config(
            analysis=replace(
                Settings().for_project(limits),
                use_cache=section.get("cache") is not False,
                coq=os.path.expanduser(coq) if isinstance(coq, str) and coq else None,
            ),
            workers=min(workers, _MOST_WORKERS) if type(workers) is int and workers > 0 else Config.workers,
            code_lens=section.get("codeLens") is not False,
            inlay_hints=section.get("inlayHints") is True,
        )
