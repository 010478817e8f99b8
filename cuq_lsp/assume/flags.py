"""Locks and flags: the global cells through which a kernel synchronises, and how they start."""

from collections import defaultdict
from collections.abc import Iterator

from cuq_lsp.kernel.dependence import Dependences
from cuq_lsp.kernel.expr import Const
from cuq_lsp.kernel.program import Initially, Kernel, Space
from cuq_lsp.kernel.stmt import Assign, Body, If, Load, Meet, MemoryStmt, Store, Update
from cuq_lsp.kernel.walk import access_of, expected_by, expressions, keeps_zero, statements, variables


def unstated_flags(kernel: Kernel) -> Iterator[Initially]:
    """A starting value for each cell that is written atomically and whose value steers a thread."""
    steering = _steering_registers(kernel.body)
    by_buffer: dict[int, list[MemoryStmt]] = defaultdict(list)
    for stmt in statements(kernel.body):
        if isinstance(stmt, MemoryStmt) and stmt.access.strong:
            by_buffer[stmt.access.buffer].append(stmt)
    for buffer, accesses in sorted(by_buffer.items()):
        writes = [stmt for stmt in accesses if not isinstance(stmt, Load)]
        if kernel.buffers[buffer].space is not Space.GLOBAL or all(map(keeps_zero, writes)):
            continue
        cells = {
            (stmt.access.offset.value if isinstance(stmt.access.offset, Const) else None, stmt.access.width)
            for stmt in accesses
            if not isinstance(stmt, Store) and stmt.target in steering
        }
        stated = {fact.offset for fact in kernel.initially if fact.buffer == buffer}
        whole = [cell for cell in cells if cell[0] is None]
        for offset, width in [min(whole, key=lambda cell: cell[1])] if whole else sorted(cells):
            if not stated or not (offset is None or {offset, None} & stated):
                yield Initially(buffer, offset, width, _free_value(writes))


def _free_value(writes: list[Store | Update]) -> int:
    """0, unless every compare-and-swap expects one other value, which no other write could lead to."""
    expected = {expected_by(stmt) for stmt in writes} - {None}
    value = (expected.pop() or 0) if len(expected) == 1 else 0
    others = (stmt for stmt in writes if expected_by(stmt) is None)
    # A write elsewhere in the buffer may be to a flag of its own, which starts at 0.
    claimed = {stmt.access.offset for stmt in writes if expected_by(stmt) is not None}
    fits = all(stmt.access.offset in claimed and not _may_write(stmt, value) for stmt in others)
    return value if fits else 0


def _may_write(stmt: Store | Update, value: int) -> bool:
    return not isinstance(stmt.value, Const) or stmt.value.value % (1 << 8 * stmt.access.width) == value


def _steering_registers(body: Body) -> set[int]:
    """Those whose value can reach a branch, an address, a meeting or, through shared memory, others."""
    steering: set[int] = set()
    feeds = Dependences[int]()
    for stmt in statements(body):
        if isinstance(stmt, Assign):
            feeds.add(stmt.target, variables(stmt.value))
        elif isinstance(stmt, If | Meet):
            steering.update(*map(variables, expressions(stmt)))
        elif access := access_of(stmt):
            steering |= variables(access.offset)
            # A buffer stands in the graph as a negative number.
            if isinstance(stmt, Store):
                feeds.add(~access.buffer, variables(stmt.value))
            elif isinstance(stmt, Load):
                feeds.add(stmt.target, [~access.buffer])
    return feeds.behind(steering)
