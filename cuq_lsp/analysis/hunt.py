"""Old names, until their last user is renamed."""

from cuq_lsp.analysis.finder import ViolationFinder

Hunter = ViolationFinder
