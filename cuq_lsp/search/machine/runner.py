"""A running thread, and the things that it hands to the machine."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from typing import TYPE_CHECKING, NamedTuple

from cuq_lsp.kernel.program import Thread
from cuq_lsp.kernel.stmt import Collective, Fence, Load, Meet, Order, Scope, Store, Strong, Update
from cuq_lsp.search.machine.causality import Observer
from cuq_lsp.search.witness import Act

if TYPE_CHECKING:
    from cuq_lsp.search.machine.cells import Cell, Place

_RELAXED = Strong(Order.RELAXED, Scope.SYS)


class Stop(Enum):
    """Why a thread ended without returning."""

    PANIC = "panics"
    OVERFLOW = "overflows"
    BOUNDS = "indexes out of bounds"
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

    @staticmethod
    def of(stmt: Load | Store | Update | Fence | Meet, bit: int, steers: bool) -> "Point":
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
        )


class Operation(NamedTuple):
    """An access or fence that a thread is about to make."""

    point: Point
    offset: int = 0
    cells: "tuple[Cell, ...]" = ()


class Arrival(NamedTuple):
    point: Point
    mask: int | None
    offer: int
    lane: int


class Runner(Observer):
    __slots__ = (
        "arrival",
        "code",
        "effects",
        "halt",
        "index",
        "lag",
        "operation",
        "past",
        "places",
        "position",
        "rank",
        "reads",
        "received",
        "returned",
        "sites",
        "spun",
    )

    code: Iterator[Operation | Arrival]

    def __init__(self, block: int, rank: int, index: int, places: "list[Place]") -> None:
        super().__init__(block)
        self.rank = rank
        self.index = index  # among the machine's runners
        self.places = places  # its copy of each buffer
        self.operation: Operation | None = None
        self.arrival: Arrival | None = None
        self.halt: Halt | None = None
        self.returned = False
        self.received = 0  # at its last meeting
        self.position = 0  # of its last arrival or its return, in a recorded execution
        self.sites = 0  # those that it has reached
        self.reads = 0  # how many of its events left memory as it was
        self.effects = 0  # how many did not, or were meetings
        self.lag = 0  # how many writes its next strong read overlooks
        self.spun = False  # its last operation was a failed spin, and has been taken back
        self.past = 0  # the scheduled steps that it depends on

    @property
    def thread(self) -> Thread:
        return Thread(self.block, self.rank)
