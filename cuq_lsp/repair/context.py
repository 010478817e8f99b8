"""A lowered kernel together with its source: maps statement sites to spans and syntax nodes."""

from dataclasses import dataclass
from functools import cached_property

from cuq_lsp.base.spans import Span
from cuq_lsp.base.text import excerpt
from cuq_lsp.kernel.origin import PARTNER, Lowered
from cuq_lsp.kernel.stmt import Stmt
from cuq_lsp.kernel.uniformity import Uniformity
from cuq_lsp.kernel.walk import by_site
from cuq_lsp.repair.source.node import SyntaxNode
from cuq_lsp.repair.source.snippets import SnippetWriter
from cuq_lsp.rust import Compiled, KernelSource


@dataclass(frozen=True)
class KernelContext:
    compiled: Compiled
    source: KernelSource
    lowered: Lowered

    @cached_property
    def statements(self) -> dict[int, Stmt]:
        return by_site(self.lowered.kernel.body)

    @cached_property
    def uniformity(self) -> Uniformity:
        return Uniformity(self.lowered.kernel)

    def frames(self, site: int) -> tuple[Span, ...]:
        """Those in the user's own files, innermost first."""
        origin = self.lowered.origins.get(site)
        return tuple(span for span in origin.frames if self.is_editable(span)) if origin else ()

    def span(self, site: int) -> Span:
        """What happens inside a third-party crate is blamed on the user's call."""
        return next(iter(self.frames(site)), self.source.name_span)

    def is_synthetic(self, site: int) -> bool:
        origin = self.lowered.origins.get(site)
        return origin is None or origin.operation == PARTNER

    def is_editable(self, span: Span) -> bool:
        return self.compiled.is_editable(span.file)

    def node(self, span: Span) -> SyntaxNode:
        return SyntaxNode.at(self.compiled.index.syntax(span.file), span)

    def text(self, span: Span) -> str:
        return excerpt(self.compiled.sources[span.file], span)

    def writer(self, place: SyntaxNode) -> SnippetWriter:
        return SnippetWriter(self.compiled, place)
