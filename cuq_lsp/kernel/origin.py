"""The side table that ties a kernel's sites, arguments and buffers to the source."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Flag, auto

from cuq_lsp.base.spans import Span
from cuq_lsp.kernel.expr import Expr, Special
from cuq_lsp.kernel.program import Kernel
from cuq_lsp.kernel.stmt import Unsupported

# The `operation` of each site of the thread that is made up to run beside a plain function.
PARTNER = "partner"
# Those of the comparison of an index with a length, where the compiled code makes it and where it does not.
CHECKED_INDEX, UNCHECKED_INDEX = "index out of bounds", "unchecked index"
# That of a `Havoc` that stands for padding, or for a value that has not been given.
UNINITIALISED = "uninitialised memory"
# That of a `Havoc` that is 0 if an attempt to wait at an mbarrier succeeds.
TRY_WAIT = "whether an mbarrier's `try_wait` succeeds"
# That of the read before an `Open`, which is there only for its bounds and alignment.
MBARRIER_WORD = "mbarrier"
# That of the meeting of `elect.sync`, and of the read that chooses its lane.
ELECTION = "leader election"
# Those of the marks by which a `wgmma` names its registers. The first is also that of each of its results.
ACCUMULATOR, MULTIPLICAND = "an accumulator of `wgmma`", "a register of A in `wgmma`"
MATRIX_FENCE = "`wgmma.fence`"
# That of each result of `tcgen05.ld`.
TENSOR_LOADED = "what `tcgen05.ld` loads"
# Those of the marks of a read and of an assignment, which may concern either kind of result.
REGISTER_READ, REGISTER_WRITE = "a read of a register", "a write to a register"
# Those of the offered assumptions that only the bounds check takes up. The last is of an array in registers.
CAST, SHIFT, NARROW, LOCAL_INDEX = "`as`", "`<<`", "arithmetic in 8 or 16 bits", "index into a local variable"
INDICES = (CHECKED_INDEX, UNCHECKED_INDEX, LOCAL_INDEX)


@dataclass(frozen=True, slots=True)
class OrderingUse:
    """One `Ordering` argument of an atomic operation or fence."""

    name: str  # as the source asked: "Relaxed", "Acquire", "Release", "AcqRel" or "SeqCst"
    span: Span | None  # the expression that made the value: a literal, or a use of a constant


class Attribute(Flag):
    """What an instruction, or the inline assembly around it, says beyond the kernel language."""

    NONE = 0
    NON_COHERENT = auto()  # a load through a cache that writes do not update
    UNALIGNED = auto()  # a block barrier that threads may reach through different instructions
    NOMEM = auto()  # the compiler is told that it touches no memory
    READONLY = auto()  # the compiler is told that it writes no memory
    NO_CLOBBER = auto()  # the compiler is not told that it clobbers memory
    PURE = auto()  # the compiler may move, merge or drop it
    CONVERGENT = auto()  # the compiler keeps it out of further branches


@dataclass(frozen=True, slots=True)
class Borrow:
    """A `&` or `&mut` argument of one call, which the backend may assume nobody else changes meanwhile."""

    function: str
    calls: tuple[Span, ...]  # that call, then each that leads to it
    buffer: int


@dataclass(frozen=True, slots=True)
class Origin:
    # The operation, then each call that leads to it, ending in the kernel's own body.
    frames: tuple[Span, ...]
    # What the source does, for people: "swap", "block barrier", or why it is unsupported.
    operation: str = ""
    # The instructions that this backend emits, for atomics, fences and meetings.
    ptx: str = ""
    # A compare-exchange has two: success, then failure.
    orderings: tuple[OrderingUse, ...] = ()
    # Why the emitted code is weaker than the source reads, if it is.
    caveat: str = ""
    attributes: Attribute = Attribute.NONE
    # Those of the calls in progress, and those among them that the operation may go through.
    borrows: tuple[Borrow, ...] = ()
    through: tuple[Borrow, ...] = ()
    # It fails whenever it runs, so an assumption at this site only says that no thread comes to it.
    always_fails: bool = False

    @property
    def is_on_tensor_memory(self) -> bool:
        """Such an access borrows the queue of `wgmma`, or is strong only so as to form a pipeline."""
        return self.ptx.startswith("tcgen05")


@dataclass(frozen=True, slots=True)
class Shape:
    """Enough of a type to name the element at a byte offset."""

    size: int
    element: "Shape | None" = None  # an array or slice
    fields: tuple[tuple[str, int, "Shape"], ...] = ()  # a struct: name, offset, shape
    is_float: bool = False
    signed: bool = False


@dataclass(frozen=True, slots=True)
class BufferOrigin:
    name: str  # as in the source: "tile", "params.out"
    shape: Shape  # of what the pointer points to, or of one element if `indexed`
    indexed: bool  # a raw pointer or slice, as opposed to a reference to one value or a static
    span: Span | None = None
    # A `&` or `&mut` parameter to plain data, which the backend may assume nobody else changes.
    assumed_exclusive: bool = False
    # Which declarations share this array was read from the PTX of a release build of the whole crate.
    depends_on_optimiser: bool = False
    alignment: int | None = None  # of its start; None if the caller or the driver chooses that
    address: Expr | None = None  # of its start, if the kernel looks at it
    has_allocations: bool = False  # it stands for all that an array of pointers leads to; see `allocations`


@dataclass(frozen=True)
class Lowered:
    kernel: Kernel
    origins: Mapping[int, Origin]
    param_names: tuple[str, ...]  # "n", "xs.len()", "dims.width"
    buffer_origins: tuple[BufferOrigin, ...]
    # What the kernel's own attributes state about its launch, and where.
    contracts: tuple[tuple[Expr, Span | None], ...] = ()
    uses_addresses: bool = False  # as numbers, or to order two pointers
    hides_unwritten: bool = False  # a local may be read before it is written, which this kernel does not show
    unspecified_bytes: str = ""  # what it does that blurs which bytes hold a value, if anything
    doubt: str = ""  # a rule of PTX that it may break, and that the model does not have
    splits_warps: bool = False  # `activemask` bears on what it does, and gives each lane alone in a search
    unstated_boxes: tuple[tuple[str, int], ...] = ()  # tensor maps by name, with the buffer that each fills
    hidden_reads: frozenset[Special] = frozenset()  # the indices behind results that are not modelled


def refusal(origins: dict[int, Origin], site: int, reason: str) -> Unsupported:
    """At a new site, which it adds to the table, in the same place as another."""
    origins[new := max(origins) + 1] = Origin(origins[site].frames, reason)
    return Unsupported(new)
