"""The state of one running thread, and the operations at which it pauses for the scheduler."""

from collections.abc import Iterator
from typing import NamedTuple

from cuq_lsp.search.machine.causality import ThreadView
from cuq_lsp.search.machine.cells import BufferCopy, Cell
from cuq_lsp.search.machine.points import Halt, Point


class PendingOperation(NamedTuple):
    """An access or fence that a thread is about to make."""

    point: Point
    offset: int = 0
    cells: tuple[Cell, ...] = ()


class Arrival(NamedTuple):
    point: Point
    mask: int | None
    offer: int
    lane: int


class Waiting:
    """At a gate, until that wakes it."""


class Runner(ThreadView):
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
        "reads",
        "received",
        "returned",
        "sites",
        "spun",
        "turns",
    )

    code: Iterator[PendingOperation | Arrival | Waiting]

    def __init__(self, block: int, rank: int, index: int, places: list[BufferCopy]) -> None:
        super().__init__(block, rank)
        self.index = index  # among the machine's runners
        self.places = places  # its copy of each buffer
        self.operation: PendingOperation | None = None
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
        self.turns = 0  # how often the scheduler has chosen it
        self.past = 0  # the scheduled steps that it depends on
