"""A statement that emits events, as running code refers to it, and the ways in which a thread can stop."""

from dataclasses import dataclass
from enum import Enum

from cuq_lsp.kernel.stmt import (
    AsyncOperation,
    Collective,
    Fence,
    Load,
    Meet,
    MemoryStmt,
    Operate,
    Order,
    Queue,
    Scope,
    Store,
    Strong,
    Update,
)
from cuq_lsp.search.witness import Act

_RELAXED = Strong(Order.RELAXED, Scope.SYS)


class Stop(Enum):
    """Why a thread ended without returning."""

    PANIC = "panics"
    OVERFLOW = "overflows"
    BOUNDS = "indexes out of bounds"
    ELEMENTS = "reads an element that the assumptions rule out"
    OUT_OF_RANGE = "computes an offset or a shift that no real launch has"
    UNSUPPORTED = "reaches a construct that is not understood"
    POISON = "branches or indexes on a value that is not known"
    FOREIGN_MASK = "joins a warp operation whose mask leaves it out"
    LONG_LOOP = "loops for longer than the search follows"
    IDLE = "waits for ever"


class Halt(Exception):
    """Ends the thread that raises it."""

    def __init__(self, stop: Stop, site: int | None = None) -> None:
        self.stop = stop
        self.site = site


@dataclass(frozen=True, slots=True)
class Point:
    """A statement that emits events."""

    site: int
    bit: int  # stands for the site in a set of sites
    act: Act
    reads: bool = False
    writes: bool = False
    buffer: int = 0
    width: int = 0
    strong: Strong = _RELAXED  # means nothing for a plain access or a meeting
    acquirable: bool = True  # a reduction is not
    collective: Collective = Collective.SYNC
    steers: bool = False  # its result reaches a branch or an address that matters
    queue: Queue | None = None
    is_queued_atomic: bool = False
    operation: AsyncOperation | None = None

    def is_atomic_with(self, other: "Point") -> bool:
        """Of two asynchronous accesses, which are otherwise carried out as plain ones."""
        both = self.is_queued_atomic and other.is_queued_atomic
        return both and (self.queue, self.width) == (other.queue, other.width)

    @staticmethod
    def of(stmt: MemoryStmt | Fence | Meet | Operate, bit: int, steers: bool) -> "Point":
        if isinstance(stmt, Operate):
            return Point(stmt.site, bit, Act.OPERATE, operation=stmt.operation)
        if isinstance(stmt, Meet):
            return Point(stmt.site, bit, Act.ARRIVE, collective=stmt.collective, steers=steers)
        if isinstance(stmt, Fence):
            return Point(stmt.site, bit, Act.FENCE, writes=True, strong=stmt.strong)
        return Point(
            stmt.site,
            bit,
            Act.LOAD if isinstance(stmt, Load) else Act.STORE if isinstance(stmt, Store) else Act.UPDATE,
            reads=not isinstance(stmt, Store),
            writes=not isinstance(stmt, Load),
            buffer=stmt.access.buffer,
            width=stmt.access.width,
            strong=stmt.access.strong or _RELAXED,
            acquirable=not (isinstance(stmt, Update) and stmt.reduction),
            steers=steers,
            queue=stmt.access.queue,
            is_queued_atomic=bool(stmt.access.queue and stmt.access.strong),
        )
