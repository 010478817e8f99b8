"""What makes a kernel asynchronous. Mirrors the record in `coq/Kernel/Asynchrony.v`."""

from cuq_lsp.kernel.program import Kernel
from cuq_lsp.kernel.stmt import Await, Body, ClusterWait, MemoryStmt, Operate, Queue
from cuq_lsp.kernel.walk import statements


def queues(body: Body) -> dict[int, Queue]:
    """Of the accesses that are asynchronous, by site."""
    accesses = (stmt for stmt in statements(body) if isinstance(stmt, MemoryStmt))
    return {stmt.site: stmt.access.queue for stmt in accesses if stmt.access.queue}


def is_asynchronous(kernel: Kernel) -> bool:
    """If so, `races` is judged by `coq/Kernel/Asynchrony.v`, and the plain theorems say too little."""
    return (
        any(isinstance(stmt, Operate) for stmt in statements(kernel.body))
        or bool(queues(kernel.body))
        or any(buffer.share or buffer.unready for buffer in kernel.buffers)
    )


def gate_waits(body: Body) -> list[Operate]:
    """The operations at which a thread may wait for other threads."""
    operations = (stmt for stmt in statements(body) if isinstance(stmt, Operate))
    return [stmt for stmt in operations if isinstance(stmt.operation, Await | ClusterWait)]
