"""Picks out the volatile accesses that carry data, as opposed to those of flags and spins."""

from collections.abc import Iterator
from dataclasses import dataclass

from cuq_lsp.assume.elements import is_written
from cuq_lsp.kernel.dataflow import DataFlow, inputs
from cuq_lsp.kernel.expr import Geometry, Param, Special
from cuq_lsp.kernel.program import Kernel, Space
from cuq_lsp.kernel.stmt import Access, Body, Fence, If, Load, Loop, Store, Update
from cuq_lsp.kernel.walk import assigned, bodies, loop_exits, rewrite, statements, variables
from cuq_lsp.repair.context import KernelContext


@dataclass(frozen=True)
class Exchange:
    """The volatile accesses to one buffer that lanes must not make in any order that they like."""

    buffer: int
    loads: tuple[Load, ...]
    stores: tuple[Store, ...]
    stores_conflict: bool  # with each other, as they may write different data

    @property
    def sites(self) -> list[int]:
        return sorted([load.site for load in self.loads] + [store.site for store in self.stores])


def exchanges(context: KernelContext) -> Iterator[Exchange]:
    kernel = context.lowered.kernel
    volatile = [
        stmt
        for stmt in statements(kernel.body)
        if isinstance(stmt, Load | Store) and _is_volatile(context, stmt)
    ]
    for buffer in sorted({stmt.access.buffer for stmt in volatile if isinstance(stmt, Store)}):
        own = [stmt for stmt in volatile if stmt.access.buffer == buffer]
        if kernel.buffers[buffer].space is not Space.LOCAL and (found := _exchange(kernel, buffer, own)):
            yield found


def _is_volatile(context: KernelContext, stmt: Load | Store) -> bool:
    """In the source. An old target emits `ld.volatile` for a relaxed atomic too."""
    origin = context.lowered.origins.get(stmt.site)
    if origin is None or ".volatile" not in origin.ptx or origin.orderings:
        return False
    return origin.operation.startswith("volatile") or any(map(context.is_editable, origin.frames[:1]))


def _exchange(kernel: Kernel, buffer: int, volatile: list[Load | Store]) -> Exchange | None:
    stores = tuple(stmt for stmt in volatile if isinstance(stmt, Store))
    in_registers = rewrite(kernel.body, lambda stmt: () if isinstance(stmt, Store) else (stmt,))
    flow = DataFlow(in_registers)
    polled = _polled(in_registers, flow, buffer)
    loads = [stmt for stmt in volatile if isinstance(stmt, Load) and stmt.access not in polled]
    signals = all(_is_signal(flow, store) for store in stores)
    if signals:
        loads = [load for load in loads if not _tests_a_flag(kernel, flow, load)]
    write_alike = len({store.value for store in stores}) == 1 and (
        signals or all(_is_elementwise(kernel, store) for store in stores)
    )
    stores_conflict = not (polled or write_alike)
    return Exchange(buffer, tuple(loads), stores, stores_conflict) if loads or stores_conflict else None


def _polled(body: Body, flow: DataFlow, buffer: int) -> set[Access]:
    """What is read to decide whether a loop that reads the buffer again goes on."""
    found = set()
    for loop in (stmt for stmt in statements(body) if isinstance(stmt, Loop)):
        deciding = flow.slice(test for test, _ in loop_exits(loop))
        within, anywhere = (
            {
                stmt.access
                for stmt in statements(part)
                if isinstance(stmt, Load | Update) and stmt.access.buffer == buffer and stmt.access.strong
                if stmt.target in deciding.values
            }
            for part in (loop.body, body)
        )
        found |= anywhere if within else set()
    return found


def _is_signal(flow: DataFlow, store: Store) -> bool:
    """Whether the value is no data: it comes from constants, arguments and the block alone."""
    return all(
        isinstance(source, int | Param)
        or (isinstance(source, Special) and source.geometry is not Geometry.THREAD_IDX)
        for source in flow.behind(store.value)
    )


def _is_elementwise(kernel: Kernel, store: Store) -> bool:
    """Whether whoever writes a cell writes the same, made from inputs just read at that offset."""
    offset, nested = store.access.offset, (body for stmt in statements(kernel.body) for body in bodies(stmt))
    body = next(body for body in (kernel.body, *nested) if store in body)
    inputs_read = set[int]()
    for stmt in reversed(body[: body.index(store)]):
        if (
            isinstance(stmt, Load)
            and stmt.access.offset == offset
            and not is_written(kernel, stmt.access.buffer)
        ):
            inputs_read.add(stmt.target)
        elif assigned((stmt,)):
            break
    is_one_offset = inputs_read.isdisjoint(variables(offset))
    return is_one_offset and all(
        isinstance(each, Param) or each in inputs_read for each in inputs(store.value)
    )


def _tests_a_flag(kernel: Kernel, flow: DataFlow, load: Load) -> bool:
    """One look at a flag: a branch tests it, and a fence follows or it is global and only ever raised."""
    stmts, buffer = list(statements(kernel.body)), load.access.buffer
    if load.target not in flow.behind(*(stmt.condition for stmt in stmts if isinstance(stmt, If))):
        return False
    values = {
        stmt.value for stmt in stmts if isinstance(stmt, Store | Update) and stmt.access.buffer == buffer
    }
    is_fenced = any(isinstance(stmt, Fence) and stmt.site > load.site for stmt in stmts)
    return is_fenced or (kernel.buffers[buffer].space is Space.GLOBAL and len(values) == 1)
