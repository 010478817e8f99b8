"""What one operation does to one gate, and what is a misuse of it. Mirrors `coq/Kernel/Gates.v`."""

from enum import Enum, auto
from typing import NamedTuple

from cuq_lsp.kernel.program import LARGEST_COUNT, WARP_SIZE
from cuq_lsp.kernel.stmt import Await, Close, GateOperation, Open, Signal

NAMED_BARRIERS = 16


class Misuse(Enum):
    NOT_OPEN = auto()
    UNORDERED_OPEN = auto()  # it happens to be open, but nothing orders that before this use
    OPEN_TWICE = auto()
    BAD_COUNT = auto()
    NO_SUCH_BARRIER = auto()
    COUNTS_DIFFER = auto()
    TOO_MANY_ARRIVALS = auto()
    TOO_MANY_BYTES = auto()
    UNOBSERVED = auto()  # an arrival, before any wait has seen the last phase complete
    ARRIVES_TWICE = auto()  # in one round of a named barrier or of the cluster's
    WAITS_UNARRIVED = auto()  # at the cluster's barrier
    OUT_OF_REACH = auto()


class Gate(NamedTuple):
    buffer: int | None  # None for a named barrier
    owner: int  # a block
    offset: int


class GateState(NamedTuple):
    is_open: bool = False
    round: int = 0  # how many phases ever completed
    phase: int = 0  # how many did since it was opened
    observed: bool = True  # a wait has seen the last of them complete
    expected: int = 0
    arrived: int = 0
    leavers: int = 0
    owed_bytes: int = 0

    def after(self, operation: GateOperation, amount: int, more_bytes: int) -> "GateState":
        if isinstance(operation, Await):
            return self if self.observed else self._replace(observed=True)
        if isinstance(operation, Open):
            return GateState(True, self.round, expected=amount)
        if isinstance(operation, Close):
            return self._replace(is_open=False)
        needed, count = (amount, 1) if operation.buffer is None else (self.expected, amount)
        left = 0 if operation.buffer is None else self.leavers + amount * operation.leaving
        arrived, owed = self.arrived + count, self.owed_bytes + more_bytes
        if arrived == needed and not owed:
            return GateState(self.is_open, self.round + 1, self.phase + 1, False, needed - left)
        return GateState(self.is_open, self.round, self.phase, self.observed, needed, arrived, left, owed)

    def misuse(self, operation: GateOperation, offset: int, amount: int, more_bytes: int) -> Misuse | None:
        if isinstance(operation, Open):
            wrong_count = None if 0 < amount <= LARGEST_COUNT else Misuse.BAD_COUNT
            return Misuse.OPEN_TWICE if self.is_open else wrong_count
        if operation.buffer is None:
            return self._of_named(offset, amount) if isinstance(operation, Signal) else None
        if not self.is_open:
            return Misuse.NOT_OPEN
        if not isinstance(operation, Signal):
            return None
        if self.arrived + amount > self.expected:
            return Misuse.TOO_MANY_ARRIVALS
        if more_bytes and abs(self.owed_bytes + more_bytes) > LARGEST_COUNT:
            return Misuse.TOO_MANY_BYTES
        return Misuse.UNOBSERVED if amount > 0 and not self.observed else None

    def _of_named(self, number: int, count: int) -> Misuse | None:
        if not 0 <= number < NAMED_BARRIERS:
            return Misuse.NO_SUCH_BARRIER
        if count <= 0 or count % WARP_SIZE:
            return Misuse.BAD_COUNT
        return Misuse.COUNTS_DIFFER if self.arrived and count != self.expected else None
