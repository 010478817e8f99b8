"""How a finding is worded, and where it stands."""

from collections.abc import Iterable

from cuq_lsp.base.spans import Span
from cuq_lsp.rust import Compiled


def sentence(clause: str) -> str:
    return f"{clause[:1].upper()}{clause[1:].rstrip('.')}."


def user_span(compiled: Compiled, frames: Iterable[Span]) -> Span | None:
    """The innermost of the frames that the user can edit."""
    return next((span for span in frames if compiled.is_editable(span.file)), None)
