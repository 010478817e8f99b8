"""Recognises an index that is masked with a size less one, which supposes a power of two."""

from cuq_lsp.kernel.dataflow import DataFlow
from cuq_lsp.kernel.expr import Binary, Const, Expr, Op, Param
from cuq_lsp.kernel.program import Kernel
from cuq_lsp.kernel.stmt import Assign
from cuq_lsp.kernel.walk import statements, subexpressions


def masking_sizes(kernel: Kernel, index: Expr) -> set[Param]:
    """Each `n` for which the index is computed from `x & (n - 1)`, and of which nothing is required."""
    stated = {part for condition in kernel.requires for part in subexpressions(condition)}
    behind = DataFlow(kernel.body).behind(index)
    assigns = (stmt for stmt in statements(kernel.body) if isinstance(stmt, Assign))
    values = [index, *(stmt.value for stmt in assigns if stmt.target in behind)]
    return {
        part.left
        for value in values
        for masked in subexpressions(value)
        if isinstance(masked, Binary) and masked.op is Op.AND
        for part in subexpressions(masked)
        if isinstance(part, Binary) and part.op is Op.SUB and part.right == Const(1)
        if isinstance(part.left, Param) and part.left not in stated
    }
