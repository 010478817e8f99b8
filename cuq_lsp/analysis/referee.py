"""Old names, until their last user is renamed."""

from cuq_lsp.analysis.coq_client import CoqClient

Referee = CoqClient
