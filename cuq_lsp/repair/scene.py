"""Old names, until their last user is renamed."""

from cuq_lsp.repair.context import KernelContext

Scene = KernelContext
