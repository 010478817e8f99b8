"""Static analysis for the search: which accesses can race, and which values decide control flow."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from math import gcd

from cuq_lsp.kernel.asynchrony import is_asynchronous
from cuq_lsp.kernel.dataflow import (
    Arbitrary,
    BufferValue,
    DataFlow,
    Slice,
    Source,
    copied_inputs,
    operand_inputs,
)
from cuq_lsp.kernel.expr import Expr, Float, FloatOp, Param
from cuq_lsp.kernel.liveness import Liveness
from cuq_lsp.kernel.program import Kernel, Space
from cuq_lsp.kernel.stmt import (
    Assert,
    Assume,
    Because,
    Body,
    ClusterArrive,
    ClusterWait,
    Exit,
    Fence,
    GateOperation,
    Load,
    Loop,
    Meet,
    MemoryStmt,
    Operate,
    Order,
    Return,
    Scope,
    Stmt,
    Store,
    Unsupported,
    Update,
)
from cuq_lsp.kernel.walk import (
    assigned,
    by_site,
    expressions,
    keeps_zero,
    operands,
    statements,
    subexpressions,
)


@dataclass(frozen=True)
class BufferUse:
    unit: int  # the largest size that divides every width
    element: int  # the commonest width
    contested: bool  # written, and within reach of several threads
    has_plain: bool
    mutually_strong: bool  # any two aligned strong accesses to it are morally strong


class StaticFacts:
    reports_uses = False  # whether the machine is shown each unknown value that controls a statement

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.statements = list(statements(kernel.body))
        self.sites = by_site(kernel.body)
        self.site_bits = {site: 1 << position for position, site in enumerate(self.sites)}
        self.accesses = [stmt for stmt in self.statements if isinstance(stmt, MemoryStmt)]
        self.meetings = [stmt for stmt in self.statements if isinstance(stmt, Meet)]
        self.fences = [stmt for stmt in self.statements if isinstance(stmt, Fence)]
        self.is_asynchronous = is_asynchronous(kernel)
        self.flow = DataFlow(kernel.body)
        self.uses = [self._use(buffer) for buffer in range(len(kernel.buffers))]

    @cached_property
    def contested(self) -> list[MemoryStmt]:
        """The accesses that could take part in a race."""
        return [stmt for stmt in self.accesses if self.uses[stmt.access.buffer].contested]

    @cached_property
    def steering(self) -> Slice:
        """What decides which contested accesses, fences and meetings happen, and where."""
        return self.flow.slice(self._steered)

    @cached_property
    def needed(self) -> Slice:
        """What a run must compute to stop, wait and race exactly where the whole kernel would."""
        roots = [*self._steered, *(stmt for stmt in self.statements if isinstance(stmt, Assume))]
        for loop in self._waiting_loops:
            roots += (stmt for stmt in statements(loop.body) if isinstance(stmt, MemoryStmt))
        return self.flow.slice(roots, (register for loop in self.carried.values() for register in loop))

    @cached_property
    def synchronising(self) -> frozenset[int]:
        """The buffers on which the order of strong accesses can decide whether something races."""
        fenced = any(fence.strong.order.acquires for fence in self.fences)
        return frozenset(
            stmt.access.buffer
            for stmt in self.contested
            if stmt.access.strong is not None
            and (
                BufferValue(stmt.access.buffer) in self.steering.values
                or (not isinstance(stmt, Store) and (fenced or self._orders_by_reading(stmt)))
            )
        )

    @cached_property
    def flags(self) -> frozenset[int]:
        """The synchronising buffers that start at 0. One whose writes could never change that holds data."""
        writes = [stmt for stmt in self.contested if not isinstance(stmt, Load)]
        moving = {stmt.access.buffer for stmt in writes if not keeps_zero(stmt)}
        return self.synchronising - ({stmt.access.buffer for stmt in writes} - moving)

    def _orders_by_reading(self, stmt: MemoryStmt) -> bool:
        """Even a relaxed read puts the write that it observes before the reader's later plain accesses."""
        acquires = stmt.access.strong is not None and stmt.access.strong.order.acquires
        return acquires or self.uses[stmt.access.buffer].has_plain

    def is_scheduled(self, stmt: Stmt) -> bool:
        """Whether the order of this statement among those of other threads matters."""
        if isinstance(stmt, Fence):
            return stmt.strong.order is Order.SC
        return (
            isinstance(stmt, MemoryStmt)
            and stmt.access.strong is not None
            and stmt.access.queue is None
            and stmt.access.buffer in self.synchronising
        )

    def is_watched(self, stmt: MemoryStmt) -> bool:
        """Whether it may be a fault by itself: it can meet the previous grid, or outlast the memory."""
        buffer, queue = self.kernel.buffers[stmt.access.buffer], stmt.access.queue
        may_outlast = buffer.space is Space.SHARED and queue is not None and queue.in_async_proxy
        return buffer.unready or bool(buffer.share) or may_outlast

    @cached_property
    def has_gates(self) -> bool:
        operations = (stmt.operation for stmt in self.statements if isinstance(stmt, Operate))
        return any(isinstance(each, GateOperation | ClusterArrive | ClusterWait) for each in operations)

    @cached_property
    def moves_tiles(self) -> bool:
        return any(stmt.access.queue and stmt.access.queue.in_async_proxy for stmt in self.accesses)

    @cached_property
    def needs_whole_clusters(self) -> bool:
        """Gates count arrivals, and a block ends only with its last thread."""
        watched = (self.kernel.buffers[each.access.buffer] for each in self.accesses if self.is_watched(each))
        return self.has_gates or not all(buffer.unready for buffer in watched)

    def behind_addresses(self, accesses: Iterable[MemoryStmt]) -> set[Source]:
        """What their offsets are computed from, other than through a comparison."""
        return self.computed_from(*(stmt.access.offset for stmt in accesses))

    def computed_from(self, *exprs: Expr) -> set[Source]:
        return self._operand_flow.behind(*exprs)

    @cached_property
    def _operand_flow(self) -> DataFlow:
        return DataFlow(self.kernel.body, operand_inputs)

    @cached_property
    def given_masks(self) -> frozenset[int]:
        """The sites of the warp operations whose mask is computed from an argument or from memory."""
        return frozenset(
            meeting.site
            for meeting in self.meetings
            if meeting.mask
            and any(isinstance(each, Param | BufferValue) for each in self.computed_from(meeting.mask))
        )

    @cached_property
    def has_schedules(self) -> bool:
        return any(map(self.is_scheduled, self.statements))

    @cached_property
    def carried(self) -> dict[int, list[int]]:
        """By `id`, each loop that may be waiting for another thread, with the registers it carries."""
        if not self._waiting_loops:
            return {}
        liveness = Liveness(self.kernel.body)
        return {
            id(loop): sorted(liveness.at_merge(loop) & assigned(loop.body)) for loop in self._waiting_loops
        }

    @cached_property
    def uncertain(self) -> set[Source]:
        """What may hold poison."""
        buffers = enumerate(self.kernel.buffers)
        unset = [BufferValue(index) for index, buffer in buffers if buffer.space is not Space.GLOBAL]
        return self.flow.ahead([Arbitrary(), *unset])

    @cached_property
    def float_buffers(self) -> frozenset[int]:
        """Those whose contents are used as floats rather than as counts or indices."""
        operands_used = [
            operand
            for stmt in self.statements
            for expr in expressions(stmt)
            for part in subexpressions(expr)
            if isinstance(part, Float) and part.op is not FloatOp.FROM_INT
            for operand in operands(part)
        ]
        copied = DataFlow(self.kernel.body, copied_inputs).behind(*operands_used)
        return frozenset(source.buffer for source in copied if isinstance(source, BufferValue))

    @cached_property
    def _steered(self) -> list[Stmt]:
        control = Exit | Return | Loop | Meet | Fence | Operate | Unsupported
        return [
            *self.contested,
            *filter(self.is_watched, self.accesses),
            *(
                stmt
                for stmt in self.statements
                if isinstance(stmt, control | Assert)
                or (isinstance(stmt, Assume) and stmt.because is not Because.OVERFLOW)
            ),
        ]

    @cached_property
    def _waiting_loops(self) -> list[Loop]:
        def polls(body: Body) -> bool:
            return any(
                isinstance(stmt, Load | Update) and self.is_scheduled(stmt) for stmt in statements(body)
            )

        return [stmt for stmt in self.statements if isinstance(stmt, Loop) and polls(stmt.body)]

    def _use(self, buffer: int) -> BufferUse:
        space = self.kernel.buffers[buffer].space
        touching = [stmt for stmt in self.accesses if stmt.access.buffer == buffer]
        widths = Counter(stmt.access.width for stmt in touching) or Counter([1])
        generic = (stmt.access for stmt in touching if not stmt.access.queue)
        strong = [(access.width, access.strong.scope) for access in generic if access.strong]
        return BufferUse(
            unit=gcd(*widths),
            element=widths.most_common(1)[0][0],
            contested=space is not Space.LOCAL and any(not isinstance(stmt, Load) for stmt in touching),
            has_plain=len(strong) < len(touching),
            mutually_strong=len({width for width, _ in strong}) <= 1
            and all(scope.covers(Scope.between(space is Space.SHARED)) for _, scope in strong),
        )
