"""Finds a branch of the kernel language in the Rust source."""

from cuq_lsp.kernel.stmt import If
from cuq_lsp.repair.context import KernelContext
from cuq_lsp.repair.source.node import BRANCHES, LOOPS, SyntaxNode


def constructs(context: KernelContext, branch: If) -> list[SyntaxNode]:
    """The `if`, `match` or loop whose head makes this choice, in each function that leads to it."""
    found = []
    for frame in context.frames(branch.site):
        node = context.node(frame)
        construct = node.around(*BRANCHES, *LOOPS)
        statement = next(iter(node.statements()), None)
        if construct and statement and statement.span.contains(construct.span):
            found.append(construct)
    return found
