"""Reads, writes and copies through any pointer, whether it leads to registers or to a buffer."""

from collections.abc import Callable, Collection

from cuq_lsp.kernel.expr import Op
from cuq_lsp.kernel.origin import LOCAL_INDEX, BufferOrigin
from cuq_lsp.kernel.program import Buffer, Space
from cuq_lsp.kernel.stmt import Assume, Because
from cuq_lsp.lower.errors import Spill, Unmodelled
from cuq_lsp.lower.output.emitter import Emitter
from cuq_lsp.lower.program.types import Types
from cuq_lsp.lower.storage.extents import Extent, offer_extent
from cuq_lsp.lower.storage.memory import PLAIN, AccessMode, Memory
from cuq_lsp.lower.storage.pointers import Pointers
from cuq_lsp.lower.storage.private import read_part, write_part
from cuq_lsp.lower.values.arithmetic import binary, both, compare, retype, select, within, wrap
from cuq_lsp.lower.values.merging import map_numbers
from cuq_lsp.lower.values.model import (
    TRUE,
    UNDEFINED,
    WIDE,
    ZERO,
    InBuffer,
    Int,
    Nowhere,
    Pointer,
    Private,
    Slot,
    Target,
    Value,
    constant,
)
from cuq_lsp.mir.types import UNIT, Type

MOST_UNROLLED = 16  # a copy or fill of more items in memory becomes a loop


class Storage:
    def __init__(
        self,
        out: Emitter,
        types: Types,
        memory: Memory,
        spilled: Collection[Slot],
        unwritten: Collection[Slot],
    ) -> None:
        self._out = out
        self._types = types
        self.memory = memory
        self.constants: dict[Slot, Value] = {}  # locals that constants point to; they never change
        self.pointers = Pointers(out, types, self.constants)
        memory.on_stored_pointer, memory.number_of = self.pointers.note_argument, self.pointers.address
        self.spilled, self._unwritten = spilled, unwritten

    def local(self, slot: Slot, subject: Type, name: Callable[[], str]) -> Pointer:
        if slot in self.spilled:
            shape, alignment = self._types.shape(subject), self._types.alignment(subject)
            origin = BufferOrigin(name(), shape, indexed=False, alignment=alignment)
            buffer = self._out.buffer(
                slot, Buffer(Space.LOCAL, self._types.size(subject), slot in self._unwritten), origin
            )
            return Pointer.to(InBuffer(buffer), ZERO)
        return Pointer.to(Private(slot, (), *self._types.flat(subject)), ZERO)

    def read(self, pointer: Pointer, subject: Type, mode: AccessMode = PLAIN) -> Value:
        if self._types.plain(subject) == UNIT:
            return UNDEFINED
        self._offer_extent(pointer, subject, mode)
        return self.through(pointer, lambda target: self._read(target, subject, mode))

    def write(self, pointer: Pointer, subject: Type, value: Value, mode: AccessMode = PLAIN) -> None:
        if self._types.plain(subject) == UNIT:
            return
        self._offer_extent(pointer, subject, mode)
        for target in self.cases(pointer):
            if isinstance(target.base, Private):
                self._offer_inside(target, subject, mode)
                self._write_private(self.pointers.view(target, subject), subject, value)
            elif self._types.size(subject):
                with self._out.when(target.guard):
                    self.memory.store(self.buffer_of(target), target.indices[0], subject, value, mode)

    def through(self, pointer: Pointer, action: Callable[[Target], Value]) -> Value:
        """Does something that changes no local for whichever target the pointer has."""
        result: Value = UNDEFINED
        for target in self.cases(pointer):
            if isinstance(target.base, Private):
                result = self._out.choose(target.guard, action(target), result)
                continue
            found: Value = UNDEFINED
            with self._out.when(target.guard):
                found = action(target)
            result = self._out.choose(target.guard, found, result)
        return result

    def cases(self, pointer: Pointer) -> list[Target]:
        """The targets that are possible on this path."""
        targets = pointer.targets
        if len(targets) > 1:
            narrowed = (
                target._replace(guard=self._out.point.ranges.narrow(target.guard)) for target in targets
            )
            targets = [target for target in narrowed if target.guard.known != 0] or targets[:1]
        return [targets[0]._replace(guard=TRUE)] if len(targets) == 1 else targets

    def buffer_of(self, target: Target) -> int:
        """Moves a local to memory if the target is in one."""
        if isinstance(target.base, Private):
            raise Spill(target.base.slot)
        if not isinstance(target.base, InBuffer):
            if isinstance(target.base, Nowhere) and target.base.dangling:
                self._out.stop(Because.BOUNDS, "an access through a null pointer")
            raise Unmodelled("an access through a pointer that was made from a number")
        if target.base.in_window or target.base.encoding:
            raise Unmodelled("an access through an address that lacks a `cvta`")
        return target.base.buffer

    def copy(self, source: Pointer, destination: Pointer, item: Type, count: Int) -> None:
        """As `ptr::copy` does, so the two ranges may overlap."""
        advance = self.pointers.advance
        if in_memory(source) and in_memory(destination):
            typed, item = item, self._types.as_words(item)
            if item is not typed and self.pointers.is_shared(source):
                self._out.unspecified_bytes = "it copies padding out of shared memory"
        if self._is_unrolled(count, source, destination):
            items = [self.read(advance(source, constant(k), item), item) for k in range(count.low)]
            for k, value in enumerate(items):
                self.write(advance(destination, constant(k), item), item, value)
            return
        move_to_memory(destination)
        backwards = None
        if {target.base for target in source.targets} & {target.base for target in destination.targets}:
            backwards = self.pointers.compare(Op.LT, source, destination, item)

        def copy_one(k: Int) -> None:
            if backwards:
                k = select(backwards, binary(Op.SUB, binary(Op.SUB, retype(count, WIDE), 1), k), k)
            self.write(advance(destination, k, item), item, self.read(advance(source, k, item), item))

        self._out.repeat(count, copy_one)

    def fill(self, destination: Pointer, item: Type, count: Int, value: Value) -> None:
        def fill_one(k: Int) -> None:
            self.write(self.pointers.advance(destination, k, item), item, value)

        if self._is_unrolled(count, destination):
            for k in range(count.low):
                fill_one(constant(k))
        elif not in_memory(destination) and count.high <= MOST_UNROLLED:
            for k in range(count.high):
                place = self.pointers.advance(destination, constant(k), item)
                filled = compare(Op.LT, constant(k), count)
                mode = AccessMode(only_if=filled)
                self.write(place, item, self._out.choose(filled, value, self.read(place, item, mode)), mode)
        else:
            move_to_memory(destination)
            self._out.repeat(count, fill_one)

    def _is_unrolled(self, count: Int, *pointers: Pointer) -> bool:
        limit = MOST_UNROLLED * (1 if all(map(in_memory, pointers)) else 4)
        return count.known is not None and count.low <= limit

    def _read(self, target: Target, subject: Type, mode: AccessMode) -> Value:
        _, base, indices = self.pointers.view(target, subject)
        if isinstance(base, Private):
            self._offer_inside(target, subject, mode)
            whole = self._out.point.slots.get(base.slot) or self.constants.get(base.slot, UNDEFINED)
            unit, count = self._types.flat(subject)
            return self._as(base, read_part(self._out, whole, base, indices, count), base.unit, unit)
        if self._types.size(subject) == 0:
            return UNDEFINED
        return self.memory.load(self.buffer_of(target), indices[0], subject, mode)

    def _offer_extent(self, pointer: Pointer, subject: Type, mode: AccessMode) -> None:
        if isinstance(pointer.note, Extent) and mode.only_if.known and (size := self._types.size(subject)):
            offer_extent(self._out, pointer, pointer.note, constant(size))

    def _offer_inside(self, target: Target, subject: Type, mode: AccessMode) -> None:
        """Registers have no neighbours, so nothing else would show an index that leaves them."""
        guard, base, indices = self.pointers.view(target, subject)
        if isinstance(base, Private) and not base.steps and base.length != 0:
            index, count = self._out.point.ranges.narrow(indices[-1]), self._types.flat(subject)[1] or 1
            last = (base.length or 1) - count
            if within(index, 0, last).known != 1:
                index = select(both(guard, mode.only_if), index, ZERO)
                inside = within(self._out.computed(index.expr, WIDE), 0, last)
                self._out.emit(Assume(self._out.site(LOCAL_INDEX), inside.expr, Because.OVERFLOW))

    def _as(self, base: Private, value: Value, old: Type, new: Type) -> Value:
        """Numbers seen as another type of their width, or pointers seen as pointers to another type."""
        if old is new or base.slot not in self.pointers.reinterpreted:
            return value
        self.pointers.note_cast(value, old, new)
        before, after = self._types.scalar(old), self._types.scalar(new)
        if before is None or after is None or before == after:
            return value
        return map_numbers(value, lambda _, number: wrap(after, number))

    def _write_private(self, target: Target, subject: Type, value: Value) -> None:
        guard, base, indices = target
        assert isinstance(base, Private)
        if base.length == 0:
            return
        if base.slot in self.constants:
            raise Unmodelled("a write to a constant")
        slots, (unit, count) = self._out.point.slots, self._types.flat(subject)
        value = self._as(base, value, unit, base.unit)
        slots[base.slot] = write_part(
            self._out, slots.get(base.slot, UNDEFINED), base, indices, count, guard, value
        )


def move_to_memory(pointer: Pointer) -> None:
    for target in pointer.targets:
        if isinstance(target.base, Private):
            raise Spill(target.base.slot)


def in_memory(pointer: Pointer) -> bool:
    return not any(isinstance(target.base, Private) for target in pointer.targets)
