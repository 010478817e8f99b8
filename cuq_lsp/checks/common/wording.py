"""How a finding is worded, and where it stands."""

from collections.abc import Iterable, Sequence

from cuq_lsp.base.spans import Span
from cuq_lsp.kernel.asynchrony import is_asynchronous
from cuq_lsp.kernel.origin import Lowered
from cuq_lsp.kernel.program import Kernel
from cuq_lsp.kernel.stmt import is_aligned
from cuq_lsp.kernel.walk import statements
from cuq_lsp.repair.source.node import SyntaxNode
from cuq_lsp.rust import Compiled


def sentence(clause: str) -> str:
    return f"{clause[:1].upper()}{clause[1:].rstrip('.')}."


def user_span(compiled: Compiled, frames: Iterable[Span]) -> Span | None:
    """The innermost of the frames that the user can edit."""
    return next((span for span in frames if compiled.is_editable(span.file)), None)


def site_span(compiled: Compiled, lowered: Lowered, site: int | None) -> Span | None:
    origin = None if site is None else lowered.origins.get(site)
    return user_span(compiled, origin.frames) if origin else None


def line_note(span: Span | None) -> str:
    return f" (line {span.line})" if span else ""


def kernel_frames(compiled: Compiled, frames: Sequence[Span]) -> list[Span]:
    """Those in the kernel's own function, whose closures count as part of it, innermost first."""
    own = [span for span in frames if compiled.is_editable(span.file)]
    function = own and SyntaxNode.at(compiled.index.syntax(own[-1].file), own[-1]).around("function_item")
    return [span for span in own if function.span.contains(span)] if function else own[-1:]


def wraps_instructions(kernel: Kernel) -> bool:
    """Copies, waits and matrix instructions live in one-line helpers, so they stand at the kernel's calls."""
    return is_asynchronous(kernel) or any(map(is_aligned, statements(kernel.body)))
