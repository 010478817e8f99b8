"""Old names, until their last user is renamed."""

from cuq_lsp.repair.source.node import SyntaxNode

Piece = SyntaxNode
