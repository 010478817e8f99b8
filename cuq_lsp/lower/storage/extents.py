"""Offers the bounds check the limits of a slice, which may be only a part of its buffer."""

from dataclasses import dataclass

from cuq_lsp.kernel.expr import Binary, Op
from cuq_lsp.kernel.origin import UNCHECKED_INDEX
from cuq_lsp.kernel.stmt import Assume, Because
from cuq_lsp.lower.output.emitter import Emitter
from cuq_lsp.lower.values.arithmetic import binary, compare
from cuq_lsp.lower.values.model import ZERO, InBuffer, Int, Pointer

# The note of a pointer to the first of several arrays, by which kernels commonly address them all.
FIRST_ROW = "first row"


@dataclass(frozen=True, eq=False)
class Extent:
    """The note of a pointer that was taken from a slice. It is lost in memory, and where pointers merge."""

    start: Int  # in bytes
    length: Int  # in items
    item: int  # the size of one


def extent_of(out: Emitter, slice_: Pointer, item: int) -> Extent | None:
    """None if it has the limits of its buffer, or if it stands for more than itself."""
    (_, base, indices), *others = slice_.targets
    length = slice_.metadata
    if others or not (isinstance(base, InBuffer) and isinstance(length, Int) and item):
        return None
    is_whole = length.known and length.known * item == out.buffers[base.buffer].size
    if slice_.note is FIRST_ROW or length.known == 0 or (indices[0].known == 0 and is_whole):
        return None
    return Extent(indices[0], length, item)


def offer_extent(out: Emitter, pointer: Pointer, extent: Extent, size: Int) -> None:
    """Offers that so many bytes at the pointer lie within the extent."""
    if len(targets := pointer.targets) == 1:
        first = binary(Op.SUB, targets[0].indices[0], extent.start)
        last = binary(Op.DIV, binary(Op.SUB, binary(Op.ADD, first, size), 1), extent.item)
        offer_index(out, compare(Op.LE, ZERO, first), UNCHECKED_INDEX)
        offer_index(out, compare(Op.LT, last, extent.length), UNCHECKED_INDEX)


def offer_index(out: Emitter, holds: Int, operation: str) -> None:
    """Offers that an index is below its length, where nothing stops a thread whose index is not."""
    if holds.known != 1:
        is_comparison = isinstance(holds.expr, Binary) and holds.expr.op is Op.LT
        index, length = holds.sides if holds.sides and is_comparison else (ZERO, holds)
        below = Binary(Op.LT, out.computed(index.expr, index.kind).expr, length.expr)
        out.emit(Assume(out.site(operation), below, Because.OVERFLOW))
