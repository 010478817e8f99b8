"""Functions of `core` that rustc's inliner may leave as calls."""

from cuq_lsp.lower.primitive import Table

PRIMITIVES: Table = {}
