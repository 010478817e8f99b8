"""The alternative source patches that give one atomic or fence a guarantee that it lacks."""

from dataclasses import dataclass

from cuq_lsp.base.spans import Span
from cuq_lsp.repair.source.patch import Patch

TitledPatch = tuple[str, Patch]  # with its title


@dataclass(frozen=True)
class Alternatives:
    span: Span  # to blame
    link: str
    patches: list[TitledPatch]  # cheapest first
