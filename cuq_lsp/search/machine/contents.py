"""What global memory holds at launch."""

from collections.abc import Mapping
from typing import NamedTuple

from cuq_lsp.kernel.floats import to_bits
from cuq_lsp.kernel.program import Initially, Launch
from cuq_lsp.search.machine.arranged import arranged_elements
from cuq_lsp.search.machine.static_facts import StaticFacts


class Pattern(NamedTuple):
    """Elements cycle through `values`, and rise by `step` with each cycle."""

    values: tuple[int, ...]
    step: int = 0

    def at(self, index: int) -> int:
        cycle, position = divmod(index, len(self.values))
        return self.values[position] + self.step * cycle


Filling = Mapping[int, Pattern]  # by buffer
ZEROES = Pattern((0,))
RISING = Pattern((1,), 1)
_PERIOD = 1 << 64  # so that each of the allocations in one buffer starts the pattern again


class Contents:
    """One buffer: a pattern, under the launch's cells, under those that the kernel requires.

    Elements that are to be distinct or sorted are changed until they are.
    """

    def __init__(self, facts: StaticFacts, buffer: int, launch: Launch, patterns: Filling) -> None:
        self._pattern = patterns.get(buffer, ZEROES)
        self._element = facts.uses[buffer].element
        self._floats = self._pattern != ZEROES and self._element in (4, 8) and buffer in facts.float_buffers
        self._fill: Initially | None = None
        self._bytes: dict[int, int] = {}
        cells = [cell for cell in (*launch.memory, *facts.kernel.initially) if cell.buffer == buffer]
        for cell in cells:
            self._lay(cell)
        stated = [each for each in facts.kernel.arrangements if each.elements.buffer == buffer]
        self._arranged = arranged_elements(stated, *self._pattern, cells)

    def read(self, offset: int, width: int) -> int:
        if self._arranged:
            return int.from_bytes(bytes(map(self._arranged_byte, range(offset, offset + width))), "little")
        if width == self._element and not offset % width and self._fill is None and not self._bytes:
            return self._element_at(offset // width)
        return int.from_bytes(bytes(map(self._byte, range(offset, offset + width))), "little")

    def _arranged_byte(self, offset: int) -> int:
        for of, element_at in self._arranged.items():
            index, position = divmod(offset - of.first, of.stride)
            if position < of.width:
                return element_at(index) >> 8 * position & 255
        return self._byte(offset)

    def _lay(self, cell: Initially) -> None:
        if cell.offset is None:
            self._fill, self._bytes = cell, {}
        else:
            self._bytes |= {at: cell.byte_at(at) for at in range(cell.offset, cell.offset + cell.width)}

    def _byte(self, offset: int) -> int:
        if offset in self._bytes:
            return self._bytes[offset]
        if self._fill is not None:
            return self._fill.byte_at(offset)
        index, position = divmod(offset, self._element)
        return self._element_at(index) >> 8 * position & 255

    def _element_at(self, index: int) -> int:
        number, bits = self._pattern.at(index % _PERIOD), 8 * self._element
        return to_bits(number, bits) if self._floats else number & (1 << bits) - 1
