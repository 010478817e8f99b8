"""The global and shared memory of one launch, which the lowered kernel and the PTX both use."""

import random
import re
from collections import Counter
from dataclasses import dataclass

from cuq_lsp.kernel.program import Space
from tests.validation.emitted.lowered_thread import split


@dataclass(frozen=True)
class Region:
    name: str
    # Namesakes are told apart by the order in which each side first touches them.
    ordinal: int = 0
    block: int | None = None
    # Of a static that the lowering has no buffer for, since it takes it for a constant.
    constant: bytes | None = None


class Memory:
    """`pointers` names the buffer of each pointer argument. A word starts as one of `words`."""

    def __init__(self, lowered, module, pointers, words, seed):
        self._lowered, self._module, self._pointers, self._words, self._seed = (
            lowered,
            module,
            pointers,
            words,
            seed,
        )
        self._names = [origin.name for origin in lowered.buffer_origins]
        self._ordinals, self._touched = {}, Counter()
        self.bytes = {}  # by region and offset

    def lowered_region(self, buffer, block):
        is_shared = self._lowered.kernel.buffers[buffer].space is Space.SHARED
        name = self._names[buffer]
        if name in self._pointers and not is_shared:
            return Region(name)
        return self._variable("lowered", buffer, name.rpartition("::")[2], block if is_shared else None)

    def ptx_region(self, buffer, block):
        kind, number = buffer
        if not 0 <= number < len(self._pointers if kind == "argument" else self._module.variables):
            return Region("no buffer", number)
        if kind == "argument":
            return Region(self._pointers[number])
        variable = self._module.variables[number]
        if variable.space == "shared":
            return self._variable("ptx", number, variable.name, block)
        for name in (each.rpartition("::")[2] for each in self._names if each not in self._pointers):
            if re.fullmatch(rf"(_R.*{len(name)}_?)?{re.escape(name)}(Cs.*|B\w+_)?", variable.name):
                return self._variable("ptx", number, name, None)
        return Region(variable.name, constant=variable.contents.ljust(variable.size, b"\0"))

    def _variable(self, side, number, name, block):
        if (side, number) not in self._ordinals:
            self._touched[side, name] += 1
            self._ordinals[side, number] = self._touched[side, name]
        return Region(name, self._ordinals[side, number], block)

    def byte(self, region, offset):
        if (region, offset) not in self.bytes:
            self.bytes[region, offset] = self._initial(region, offset)
        return self.bytes[region, offset]

    def _initial(self, region, offset):
        if region.constant is not None:
            return region.constant[offset] if 0 <= offset < len(region.constant) else 0
        for cell in reversed(self._lowered.kernel.initially):
            at = offset % cell.width if cell.offset is None else offset - cell.offset
            if self._names[cell.buffer].rpartition("::")[2] == region.name and 0 <= at < cell.width:
                return split(cell.value, cell.width)[at]
        word = random.Random(f"{self._seed} {region.name} {offset // 4}").choice(self._words)
        return split(word, 4)[offset % 4]
