"""Old names, until their last user is renamed."""

from cuq_lsp.analysis.witness_text import user_span

__all__ = ["user_span"]
