"""Whether an index depends on what the caller put in global memory."""

from cuq_lsp.kernel.dataflow import BufferValue, DataFlow, Source, inputs
from cuq_lsp.kernel.expr import Binary, Const, Expr, Op, Select
from cuq_lsp.kernel.program import Kernel, Space
from cuq_lsp.kernel.stmt import Store, Update
from cuq_lsp.kernel.walk import operands, statements, variables

_MOST_ADDED = 1 << 30  # a larger constant is a negative one


class ContentFlow:
    def __init__(self, kernel: Kernel) -> None:
        self._global = {
            BufferValue(at) for at, each in enumerate(kernel.buffers) if each.space is Space.GLOBAL
        }
        self._all, self._unlimited = DataFlow(kernel.body), DataFlow(kernel.body, _unlimited_inputs)
        writes = (stmt for stmt in statements(kernel.body) if isinstance(stmt, Store | Update))
        counters = {cell.buffer for cell in kernel.initially}
        counters -= {write.access.buffer for write in writes if not _adds(write)}
        self._data = self._global.difference(map(BufferValue, counters))

    def reach(self, index: Expr) -> bool:
        return not self._global.isdisjoint(self._all.behind(index))

    def is_limited(self, index: Expr) -> bool:
        """They come only through a mask, a remainder or a choice, or are counted up from a known start.

        Then the kernel answers for the index, and no unspoken rule about its input excuses a fault.
        """
        return self._data.isdisjoint(self._unlimited.behind(index))


def _adds(write: Store | Update) -> bool:
    match write.value:
        case Binary(Op.ADD, _, amount) if isinstance(write, Update):
            return not isinstance(amount, Const) or 0 <= amount.value < _MOST_ADDED
    return False


def _unlimited_inputs(expr: Expr) -> set[Source]:
    match expr:
        case Binary(Op.MOD | Op.AND, _, limit) if not variables(limit):
            return inputs(limit)
        case Binary(Op.AND, limit, _) if not variables(limit):
            return inputs(limit)
    parts = operands(expr)[isinstance(expr, Select) :]
    return set().union(*map(_unlimited_inputs, parts)) if parts else inputs(expr)
