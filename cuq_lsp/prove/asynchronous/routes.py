"""Routes back from an event to those that came before it. Mirrors the data of `coq/Async/Routes.v`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from cuq_lsp.kernel import stmt as s
from cuq_lsp.kernel.program import MAX_BLOCK_THREADS, Buffer, Space
from cuq_lsp.prove.arith.terms import Term
from cuq_lsp.prove.asynchronous.connectives import Claim, all_of, both
from cuq_lsp.prove.asynchronous.slots import Fields, on_variables
from cuq_lsp.prove.asynchronous.streams import (
    Acting,
    is_deferred,
    operation_of,
)
from cuq_lsp.prove.phases.generator import Description

# The variables of a part's terms.
OWNER, OFFSET, PHASE = 1, 2, 3


@dataclass(frozen=True)
class Part:
    """In its phases, each of these threads of one block gives the signal of a stream with this count."""

    stream: int
    ranks: frozenset[int]
    members: Term  # holds of just those ranks
    active: Term  # holds in its phases
    shift: Term  # which is added to the ranks
    block: Term
    count: Term
    arrivals: int
    bytes: Term

    def has(self, rank: Term) -> Claim:
        listed = on_variables(lambda _: rank)(self.members)
        return all_of([rank.table.make(0) <= rank, rank < MAX_BLOCK_THREADS, listed])


@dataclass(frozen=True)
class GateFamily:
    """Gates whose phases are made up of the same parts."""

    buffer: int | None  # None for named barriers
    offsets: range
    total: int  # of the arrivals in a phase
    parts: tuple[Part, ...]

    def within(self, at: Fields) -> Claim:
        first, stride = self.offsets.start, self.offsets.step
        in_range = (at.formulas.make(first) <= at.offset) & (at.offset < self.offsets.stop)
        return both(in_range, stride == 1 or (at.offset % stride).eq(first % stride))


def at_gate(at: Fields, term: Term) -> Term:
    return on_variables({OWNER: at.owner, OFFSET: at.offset, PHASE: at.phase}.__getitem__)(term)


def is_on(kind: type, buffer: int | None, statement: Acting) -> bool:
    """Whether it is this kind of operation, on a gate in that buffer."""
    operation = operation_of(statement)
    return (
        isinstance(operation, s.GateOperation) and isinstance(operation, kind) and operation.buffer == buffer
    )


@dataclass(frozen=True)
class Earlier:
    """To the thread's own step of a stream with this count; with None, to its latest."""

    stream: int
    number: Term | None = None


@dataclass(frozen=True)
class Meeting:
    """To a partner's arrival at the thread's last barrier."""

    stream: int
    partner: Term


@dataclass(frozen=True)
class Cluster:
    """From a wait at the cluster barrier to a partner's arrival."""

    block: Term
    partner: Term


@dataclass(frozen=True)
class Across:
    """From a wait at a gate to a signal."""

    family: int
    part: int
    partner: Term


Move = Earlier | Meeting | Cluster | Across


class Hop(NamedTuple):
    leaves: int  # a slot
    move: Move  # its terms have the fields of slots 0 and 1
    is_end: bool  # of a path, so that the aim is expected to hold there
    # The count that it finds, guessed from the fields that it leaves, which spares later goals the gate.
    shortcut: Term | None


@dataclass(frozen=True, eq=False)
class Slot:
    """Unless it `starts` there, a route has found that its event leads to the first or the second one."""

    at: Fields
    step: Description
    to_first: bool
    starts: bool = False
    stream: int = 1
    fenced: bool = False
    precedes: Acting = None  # the later step of its thread that the route came from


class Need(Enum):
    """What an obligation asks of the first event."""

    CLAIM = auto()
    PREVIOUS_PHASE = auto()
    OWN_ARRIVAL = auto()
    OPENING = auto()
    GATE_UNUSED = auto()
    HOST_STARTED = auto()
    HOST_STAYS = auto()
    PREVIOUS_GRID = auto()
    ORDER = auto()


@dataclass(frozen=True, eq=False)
class Obligation:
    need: Need
    first: Description
    second: Description
    supposed: Sequence[Claim]
    aim: Callable[[Slot], Claim] = lambda _: False  # must hold of some slot
    causal: bool = False
    spanned: int | None = None  # the buffer whose proxy fences count
    # Of `supposed`, those about the two offsets, and others that are seldom needed.
    overlap: Sequence[Claim] = ()
    particular: Sequence[Claim] = ()


def fences(buffer: Buffer, operation: s.AsyncOperation | None) -> bool:
    is_shared = buffer.space is Space.SHARED or buffer.share
    return isinstance(operation, s.ProxyFence) and (operation.shared if is_shared else operation.global_)


def passes_on(signal: Acting, wait: Acting, one_block: bool, causal: bool) -> bool:
    """Whether the order that is wanted goes on from a signal to a wait for it."""
    if is_deferred(signal):
        return _orders(wait, True)
    return not causal or (_orders(signal, one_block) and _orders(wait, one_block))


def _orders(statement: Acting, one_block: bool) -> bool:
    match operation_of(statement):
        case s.Signal(strong=s.Strong(order, scope)) | s.ClusterArrive(s.Strong(order, scope)):
            return order.releases and scope.covers(s.Scope.between(one_block))
        case s.Await(strong=s.Strong(order, scope)):
            return order.acquires and scope.covers(s.Scope.between(one_block))
        case s.ClusterWait():
            return True
    return False
