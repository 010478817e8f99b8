"""The ways to make one operation do what it lacks."""

from dataclasses import dataclass

from cuq_lsp.base.spans import Span
from cuq_lsp.repair.source.patch import Patch

Way = tuple[str, Patch]  # with its title


@dataclass(frozen=True)
class Remedy:
    span: Span  # to blame
    link: str
    ways: list[Way]  # cheapest first
