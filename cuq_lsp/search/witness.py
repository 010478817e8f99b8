"""A concrete execution that shows a violation."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from enum import Enum
from operator import attrgetter
from typing import Any, NamedTuple

from cuq_lsp.kernel.program import Launch, Thread
from cuq_lsp.kernel.stmt import Collective
from cuq_lsp.search.gate_state import GateState, Misuse


class Act(Enum):
    LOAD = "load"
    STORE = "store"
    UPDATE = "update"
    FENCE = "fence"
    ARRIVE = "arrive"  # at a `Meet`
    LEAVE = "leave"  # the same `Meet`, once every member has arrived or returned
    RETURN = "return"
    FAIL = "fail"  # at an `Assert`, whose value is in `written`
    OPERATE = "operate"  # a wait happens only once it is over


@dataclass(slots=True, unsafe_hash=True)  # never changed, but a frozen one takes four times as long to make
class Event:
    """One action of `coq/Kernel/Semantics.v`. The statement at `site` has its buffer and qualifiers.

    A value that depends on a `Havoc` is the one computed when every `Havoc` gives 0.
    """

    thread: Thread
    act: Act
    site: int = 0
    offset: int = 0
    read: int = 0  # for LEAVE, the value received
    written: int = 0  # for ARRIVE, the value offered
    source: int | None = None  # the position of the write that was read; None for initial memory
    operands: tuple[int, ...] = ()  # of an OPERATE
    # At a gate or the cluster's barrier: its state before, and the phase that this falls in or waits for.
    found: GateState | None = None
    phase: int = 0  # -1 for a wait that passes a fresh gate
    misuse: Misuse | None = None


class Violation(Enum):
    RACE = "race"
    # If both culprits are one arrival, its mask leaves out its own lane, or its matrix instruction is in a
    # short warp. The second may be a return, which then has the site of the instruction that it left.
    DIVERGENCE = "divergence"
    HANG = "hang"  # has a `Standstill`, and no culprits
    FAULT = "fault"  # of one thread, whose last event is both culprits
    UNDEFINED = "undefined"  # where a value that nobody supplied came from, and its user's last event
    MISUSE = "misuse"  # of a gate, by the later culprit; the other is what it clashes with, if anything
    # In these, one access or signal is both culprits. The first three concern a block's shared memory.
    OUTSIDE_CLUSTER = "outside its cluster"
    BEFORE_START = "before the start"
    AFTER_EXIT = "after the exit"
    PREVIOUS_GRID = "previous grid"


@dataclass(frozen=True, slots=True)
class Spread:
    """How a value that nobody supplied came to be used."""

    way: tuple[int, ...]  # the positions of the reads, and of the arrivals at meetings, that received it
    use: int  # the site
    lane: int | None = None  # the absent one that it was shuffled from


class Group(NamedTuple):
    """The lanes that meet at a warp operation."""

    mask: int
    collective: Collective
    site: int  # which matters only to a matrix instruction


@dataclass(frozen=True, slots=True)
class Standstill:
    """How each thread that has not returned goes on for ever, once the events are over."""

    started: tuple[int, ...]  # the blocks
    looping: tuple[tuple[Thread, int], ...]  # with the site of its loop
    blocked: tuple[tuple[Thread, Group | None], ...]  # with its meeting; None is a block barrier
    # The registers and buffers that those loops change, and that never decide what a thread does.
    ignored: tuple[int, ...]
    changing: tuple[int, ...]
    # The waits at gates that never end. If there are any, nobody loops, and `started` is their cluster.
    waiting: tuple[Event, ...] = ()
    not_polling: tuple[Thread, ...] = ()  # their cycles pass by the atomics of their loops


@dataclass(frozen=True, slots=True)
class Witness:
    """`events` are in an order that agrees with program order, reads-from and meetings.

    The order of writes and of `fence.sc` is that of `events`. Unless `stale`, every read takes the
    latest earlier write of each byte. Threads may stop anywhere.
    """

    violation: Violation
    launch: Launch
    events: tuple[Event, ...]
    culprits: tuple[int, int]  # positions of the racing accesses, or of the two arrivals
    stale: bool = False
    standstill: Standstill | None = None
    spread: Spread | None = None

    def __reduce__(self) -> tuple[Callable[..., "Witness"], tuple[object, ...]]:
        """There may be 100,000 events, which pickle far more quickly as columns."""
        columns = [list(map(attrgetter(field.name), self.events)) for field in fields(Event)]
        others = {field.name: getattr(self, field.name) for field in fields(self) if field.name != "events"}
        return _from_columns, (columns, others)


def _from_columns(columns: list[list[Any]], others: dict[str, Any]) -> Witness:
    return Witness(events=tuple(map(Event, *columns)), **others)
