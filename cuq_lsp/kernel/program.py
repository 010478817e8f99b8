"""A whole kernel with its assumptions, and one launch of it. Holds no name and no source position."""

from dataclasses import dataclass
from enum import Enum
from typing import ClassVar

from cuq_lsp.kernel.expr import Const, Expr
from cuq_lsp.kernel.stmt import Body

WARP_SIZE = 32
LARGEST_COUNT = 2**20 - 1  # of the arrivals or the bytes that an mbarrier awaits
MBARRIER_BYTES = 8
MAX_BLOCK = (1024, 1024, 64)
MAX_BLOCK_THREADS = 1024
MAX_CLUSTER = 16  # blocks
WARPGROUP_SIZE = 4 * WARP_SIZE
EVERY_LANE = Const((1 << WARP_SIZE) - 1)
TENSOR_EXTENT = 1 << 33  # elements along each axis of the buffer that stands for a tensor
MAX_THREADS = 2**31 - 1

Extent = tuple[int, int, int]


class Space(Enum):
    GLOBAL = "global"  # one copy
    SHARED = "shared"  # one for each block
    LOCAL = "local"  # one for each thread


@dataclass(frozen=True, slots=True)
class Buffer:
    """Distinct buffers never overlap."""

    space: Space
    size: int | None = None  # bytes, where known; accesses are then guarded by an `Assume`
    may_be_unwritten: bool = False  # a local that stays in memory, so that a read without a write shows
    share: int | None = None  # shared memory that peers reach is global, with this many bytes for each block
    unready: bool = False  # the previous grid may still be writing it


@dataclass(frozen=True, slots=True)
class Box:
    """What one copy through a tensor map moves."""

    MOST_AXES: ClassVar[int] = 5

    extents: tuple[int, ...]  # in elements, the innermost first
    element: int  # bytes
    is_total: bool = False  # its one extent counts the elements of a box with any number of axes

    @property
    def is_valid(self) -> bool:
        """As `cuTensorMapEncodeTiled` requires."""
        most = LARGEST_COUNT if self.is_total else 256
        fits = 0 < len(self.extents) <= self.MOST_AXES and all(0 < each <= most for each in self.extents)
        return fits and self.extents[0] * self.element % 16 == 0


@dataclass(frozen=True, slots=True)
class Scalar:
    """The type of an argument, a slice's length or a field of either. Floats are unsigned bits."""

    bits: int
    signed: bool = False
    is_float: bool = False
    is_length: bool = False  # of a buffer whose pointer carries none, so that only assumptions read it

    @property
    def lowest(self) -> int:
        return -(1 << self.bits - 1) if self.signed else 0

    @property
    def highest(self) -> int:
        return self.lowest + (1 << self.bits) - 1


@dataclass(frozen=True, slots=True)
class Initially:
    """A global cell's unsigned value at launch; with no offset, that of every cell of this width."""

    buffer: int
    offset: int | None
    width: int
    value: int

    def byte_at(self, offset: int) -> int:
        """Of the buffer, at an offset that this covers."""
        return self.value >> 8 * ((offset - (self.offset or 0)) % self.width) & 255


class Arranged(Enum):
    DISTINCT = "distinct"  # no two elements are equal, negative ones aside
    SORTED = "sorted"  # they never decrease


@dataclass(frozen=True, slots=True)
class Elements:
    """The integers of `width` bytes at `first`, `first + stride` and so on, in a global buffer."""

    buffer: int
    width: int
    signed: bool
    stride: int
    first: int = 0


@dataclass(frozen=True, slots=True)
class Arrangement:
    """How any two elements compare, in a buffer that nobody writes. Mirrors `coq/Kernel/Syntax.v`."""

    how: Arranged
    elements: Elements


@dataclass(frozen=True, slots=True)
class Kernel:
    """`requires` speaks of arguments and of block and grid sizes; an axis it leaves open is free."""

    params: tuple[Scalar, ...]
    buffers: tuple[Buffer, ...]
    body: Body
    requires: tuple[Expr, ...] = ()
    initially: tuple[Initially, ...] = ()
    cluster: int = 1  # blocks whose numbers follow each other
    arrangements: tuple[Arrangement, ...] = ()


@dataclass(frozen=True, order=True, slots=True)
class Thread:
    """Both numbers are linear, with x varying fastest."""

    block: int
    rank: int


@dataclass(frozen=True, slots=True)
class Launch:
    """`memory` is laid down in order over zeroes, and `Kernel.initially` over that.

    Shared and local memory start as zeroes.
    """

    grid: Extent
    block: Extent
    arguments: tuple[int, ...]
    memory: tuple[Initially, ...] = ()


def linear_index(index: Extent, extent: Extent) -> int:
    return index[0] + extent[0] * (index[1] + extent[1] * index[2])


def coordinates(linear: int, extent: Extent) -> Extent:
    return linear % extent[0], linear // extent[0] % extent[1], linear // (extent[0] * extent[1])
