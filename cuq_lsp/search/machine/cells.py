"""The cells of memory, with the accesses to each that a later one could race with."""

from typing import NamedTuple

from cuq_lsp.kernel.allocations import within_allocation
from cuq_lsp.search.machine.causality import Message, ThreadView
from cuq_lsp.search.machine.contents import Contents
from cuq_lsp.search.machine.points import Halt, Point, Stop
from cuq_lsp.search.machine.poison import Unknown
from cuq_lsp.search.machine.static_facts import BufferUse

# A larger offset comes from arithmetic that wrapped, and is out of bounds in any real launch.
OFFSET_LIMIT = 2**31

# An access: its segment, its thread, its statement, and its position in a recorded execution.
PastAccess = tuple[int, ThreadView, Point, int]


class Misaligned(Exception):
    """An access straddles the cells of this buffer, so the run must start again with smaller ones."""

    def __init__(self, buffer: int) -> None:
        self.buffer = buffer


class Version(NamedTuple):
    """A strong write, with what it overwrote for the sake of stale reads."""

    access: PastAccess
    offset: int
    message: Message
    overwritten: "CellsRead"


class CellsRead(NamedTuple):
    """What a read of some cells would find."""

    value: int
    sources: tuple[PastAccess | None, ...]  # the last write of each cell
    version: Version | None  # if that is one strong write of exactly these cells


class Cell:
    __slots__ = ("loads", "source", "stores", "strong", "value", "version")

    def __init__(self, value: int) -> None:
        self.value = value
        self.source: PastAccess | None = None
        self.version: Version | None = None
        self.loads: list[PastAccess] = []
        self.stores: list[PastAccess] = []
        # By site, block and offset, which together settle moral strength.
        self.strong: dict[tuple[int, int, int], list[PastAccess]] | None = None


class BufferCopy:
    """One copy of a buffer, in cells of `unit` bytes that come into being when first touched."""

    __slots__ = ("cells", "contents", "limit", "unit", "unset", "use")

    def __init__(
        self, use: BufferUse, unit: int, contents: Contents | None, unset: Unknown, limit: int
    ) -> None:
        self.use = use
        self.unit = unit
        self.contents = contents  # shared and local memory has none
        self.unset = unset  # gives the value of a cell that has none
        self.limit = limit  # of offsets
        self.cells: dict[int, Cell] = {}

    def span(self, point: Point, offset: int) -> tuple[Cell, ...]:
        first = self.cells.get(offset) or self.create(point, offset)
        if point.width == self.unit:
            return (first,)
        rest = range(offset + self.unit, offset + point.width, self.unit)
        return (first, *(self.cells.get(at) or self.create(point, at) for at in rest))

    def may_conflict(self, point: Point) -> bool:
        """Whether this strong access may meet another that it is not morally strong with."""
        return not self.use.mutually_strong or self.unit != point.width

    def byte(self, offset: int) -> int:
        cell = self.cells.get(offset - offset % self.unit)
        if cell is not None:
            return cell.value >> 8 * (offset % self.unit) & 255
        return 0 if self.contents is None else self.contents.read(offset, 1)

    def create(self, point: Point, offset: int) -> Cell:
        if not 0 <= within_allocation(offset) < self.limit:
            raise Halt(Stop.OUT_OF_RANGE, point.site)
        if offset % self.unit:
            raise Misaligned(point.buffer)
        if self.contents is not None:
            value = self.contents.read(offset, self.unit)
        else:
            value = self.unset(0, point.site)
        self.cells[offset] = cell = Cell(value)
        return cell


def gather(cells: tuple[Cell, ...], width: int) -> int:
    if len(cells) == 1:
        return cells[0].value
    bits = 8 * width // len(cells)
    return sum(cell.value << bits * position for position, cell in enumerate(cells))


def scatter(cells: tuple[Cell, ...], width: int, value: int) -> None:
    if len(cells) == 1:
        cells[0].value = value & (1 << 8 * width) - 1
        return
    bits = 8 * width // len(cells)
    for position, cell in enumerate(cells):
        cell.value = value >> bits * position & (1 << bits) - 1
