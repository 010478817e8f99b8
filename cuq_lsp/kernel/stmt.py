"""Statements of the kernel language. Mirrors `coq/Kernel/Syntax.v` and `Operations.v`.

A `site` keys the side table of origins, so that moving source text leaves a kernel equal. No two
statements that emit events share a site.
"""

from dataclasses import dataclass
from enum import Enum, IntEnum

from cuq_lsp.kernel.expr import ZERO, Expr


class Scope(IntEnum):
    CTA = 0
    GPU = 1
    SYS = 2

    @staticmethod
    def between(same_block: bool) -> "Scope":
        """The narrowest scope that holds two threads of one launch."""
        return Scope.CTA if same_block else Scope.GPU

    def covers(self, distance: "Scope") -> bool:
        """Whether it includes a thread that is this far away. Mirrors `coq/Common/Scope.v`."""
        return self >= distance


class Order(Enum):
    RELAXED = "relaxed"
    ACQUIRE = "acquire"
    RELEASE = "release"
    ACQ_REL = "acq_rel"
    SC = "sc"  # fences only

    @property
    def acquires(self) -> bool:
        return self in (Order.ACQUIRE, Order.ACQ_REL, Order.SC)

    @property
    def releases(self) -> bool:
        return self in (Order.RELEASE, Order.ACQ_REL, Order.SC)


@dataclass(frozen=True, slots=True)
class Strong:
    """The qualifiers that the backend really emits, whatever the source asked for."""

    order: Order
    scope: Scope


class Queue(Enum):
    """What an asynchronous access belongs to."""

    COPIES = "copies"  # `cp.async`
    BULK_LOADS = "bulk_loads"  # bulk copies that end at an mbarrier
    BULK_STORES = "bulk_stores"  # those that end in a group
    MATRIX = "matrix"  # `wgmma`
    TENSOR = "tensor"  # `tcgen05`

    @property
    def in_async_proxy(self) -> bool:
        return self is not Queue.COPIES


@dataclass(frozen=True, slots=True)
class Access:
    """`width` bytes at a byte offset into one of `Kernel.buffers`. `strong` is None for plain data."""

    buffer: int
    offset: Expr
    width: int
    strong: Strong | None = None
    alignment: int = 1  # that its address must have
    queue: Queue | None = None  # if it is only issued here, and may happen at any time until it is waited for


@dataclass(frozen=True, slots=True)
class Assign:
    target: int
    value: Expr


@dataclass(frozen=True, slots=True)
class Havoc:
    """A pure computation that is not modelled: any value below 2**bits. No witness may depend on it."""

    site: int
    target: int
    bits: int


@dataclass(frozen=True, slots=True)
class Choice(Havoc):
    """Such as which other lanes are active. The hardware may choose 0, so a witness may depend on that."""


class Because(Enum):
    PANIC = "panic"
    OVERFLOW = "overflow"
    BOUNDS = "bounds"  # of a shared array or another buffer of known size
    ELEMENTS = "elements"  # what is required of every element of a buffer holds of the one just loaded


@dataclass(frozen=True, slots=True)
class Assume:
    """Unless the condition holds the thread stops for good, without having returned."""

    site: int
    condition: Expr
    because: Because


@dataclass(frozen=True, slots=True)
class Assert(Assume):
    """To stop here is a fault: `value` is out of range."""

    value: Expr


@dataclass(frozen=True, slots=True)
class Unsupported:
    """May touch memory or synchronise in a way that is not modelled, which rules out clean verdicts.

    A witness stops its thread here.
    """

    site: int


@dataclass(frozen=True, slots=True)
class Load:
    """Reads an unsigned little-endian value."""

    site: int
    target: int
    access: Access


@dataclass(frozen=True, slots=True)
class Store:
    site: int
    access: Access
    value: Expr


@dataclass(frozen=True, slots=True)
class Update:
    """One atomic step: `target` gets the old value, then `value`, which may mention it, is written.

    A failed compare-and-swap writes the old value back. A reduction (`red`) never acquires.
    """

    site: int
    target: int
    access: Access
    value: Expr
    reduction: bool = False


@dataclass(frozen=True, slots=True)
class Fence:
    site: int
    strong: Strong


class Collective(Enum):
    """What each thread receives from the values offered at a meeting."""

    SYNC = "sync"  # 0
    SHUFFLE = "shuffle"  # the offer of `Meet.lane`; arbitrary if that lane is not there
    BALLOT = "ballot"  # a bit for each lane whose offer is not 0
    MATCH = "match"  # a bit for each lane whose offer equals one's own
    SUM = "sum"
    MIN = "min"
    MAX = "max"
    AND = "and"
    OR = "or"
    XOR = "xor"
    ALIGNED = "aligned"  # 0; a matrix instruction, to which all 32 lanes must come, and at one site


@dataclass(frozen=True, slots=True)
class Meet:
    """Waits for the live threads of the block or, given a mask, for those lanes of the warp.

    Block meetings and a warp's SYNC order memory; other warp operations do not.
    """

    site: int
    mask: Expr | None = None
    collective: Collective = Collective.SYNC
    target: int | None = None
    offer: Expr = ZERO
    lane: Expr = ZERO


def is_aligned(stmt: object) -> bool:
    return isinstance(stmt, Meet) and stmt.mask is not None and stmt.collective is Collective.ALIGNED


@dataclass(frozen=True, slots=True)
class Open:
    """`mbarrier.init`, for an amount of arrivals."""

    buffer: int


@dataclass(frozen=True, slots=True)
class Close:
    buffer: int


@dataclass(frozen=True, slots=True)
class Signal:
    """An amount of arrivals at an mbarrier or, with no buffer, one out of that amount at a named barrier."""

    buffer: int | None
    strong: Strong | None
    after: Queue | None = None  # it takes effect once the thread's accesses in that queue are done
    leaving: bool = False  # later phases expect fewer


@dataclass(frozen=True, slots=True)
class Await:
    """Waits for the phase of the thread's own latest arrival, or for one whose parity is the amount."""

    buffer: int | None
    strong: Strong | None
    by_parity: bool


@dataclass(frozen=True, slots=True)
class ClusterArrive:
    strong: Strong | None


@dataclass(frozen=True, slots=True)
class ClusterWait:
    pass


@dataclass(frozen=True, slots=True)
class Commit:
    queue: Queue


@dataclass(frozen=True, slots=True)
class Drain:
    """Waits for all but the newest `pending` groups of a queue."""

    queue: Queue
    pending: int
    reads_only: bool = False


@dataclass(frozen=True, slots=True)
class ProxyFence:
    shared: bool
    global_: bool


@dataclass(frozen=True, slots=True)
class OpenFence:
    """Lets a relaxed signal publish the thread's `Open`s."""


@dataclass(frozen=True, slots=True)
class AwaitPrevious:
    """Waits until the previous grid has ended."""


GateOperation = Open | Close | Signal | Await
AsyncOperation = (
    GateOperation | ClusterArrive | ClusterWait | Commit | Drain | ProxyFence | OpenFence | AwaitPrevious
)


@dataclass(frozen=True, slots=True)
class Operate:
    """For a gate the operands are: blocks from the thread's own to its, its offset, an amount, bytes."""

    site: int
    operation: AsyncOperation
    operands: tuple[Expr, ...] = ()


@dataclass(frozen=True, slots=True)
class If:
    site: int
    condition: Expr
    then: "Body"
    otherwise: "Body" = ()


@dataclass(frozen=True, slots=True)
class Loop:
    """Repeats its body until an `Exit` or `Return` leaves it."""

    site: int
    body: "Body"


@dataclass(frozen=True, slots=True)
class Block:
    label: int
    body: "Body"


@dataclass(frozen=True, slots=True)
class Exit:
    """Goes on after the innermost enclosing `Block` with this label."""

    label: int


@dataclass(frozen=True, slots=True)
class Return:
    """Ends the thread, as reaching the end of the kernel does."""


MemoryStmt = Load | Store | Update
# These have no body.
SimpleStmt = Assign | Havoc | Assume | Unsupported | MemoryStmt | Fence | Meet | Operate | Exit | Return
Stmt = SimpleStmt | If | Loop | Block
Body = tuple[Stmt, ...]
