"""Loads and stores of whole values in buffers, one access for each number that they hold."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from cuq_lsp.kernel.expr import Const, Op, Var
from cuq_lsp.kernel.origin import BufferOrigin, Shape
from cuq_lsp.kernel.program import Buffer, Scalar, Space
from cuq_lsp.kernel.stmt import Access, Because, Body, Load, Store, Strong, Update
from cuq_lsp.kernel.walk import statements
from cuq_lsp.lower.errors import Unmodelled
from cuq_lsp.lower.output.emitter import Emitter
from cuq_lsp.lower.program.layout import Layout, Layouts, bytes_of
from cuq_lsp.lower.program.types import Types
from cuq_lsp.lower.storage.private import part
from cuq_lsp.lower.values.arithmetic import binary, compare, retype, within, wrap
from cuq_lsp.lower.values.model import (
    BOOL,
    TAG,
    USIZE,
    WIDE,
    ZERO,
    InBuffer,
    Int,
    Opaque,
    Pointer,
    Value,
    any_of,
    enum_value,
    is_undefined,
    record,
)
from cuq_lsp.mir.types import FunctionType, PointerType, SliceType, Type

MAX_COPIED = 4096  # numbers in one value that is loaded or stored at once


@dataclass(frozen=True, slots=True)
class Manner:
    """How an access is made, and what to call it."""

    strong: Strong | None = None
    operation: str = ""
    ptx: str = ""


PLAIN = Manner()


@dataclass
class StoredPointers:
    """Pointers that a kernel finds at fixed places in global memory count as further arguments.

    That holds only while the kernel never overwrites them, which is checked once it is lowered.
    """

    distrusted: set[str] = field(default_factory=set)  # the names of buffers
    followed: set[tuple[int, int]] = field(default_factory=set)  # buffer and offset

    def distrust_overwritten(self, body: Body, origins: Sequence[BufferOrigin]) -> bool:
        """True if the kernel has to be lowered again."""
        stmts = statements(body) if self.followed else ()
        overwritten = {
            origins[buffer].name
            for access in (stmt.access for stmt in stmts if isinstance(stmt, Store | Update))
            for buffer, offset in self.followed
            if access.buffer == buffer
            and (not isinstance(access.offset, Const) or -access.width < access.offset.value - offset < 8)
        }
        self.distrusted |= overwritten
        self.followed.clear()
        return bool(overwritten)


class Memory:
    def __init__(self, out: Emitter, types: Types, layouts: Layouts, pointers: StoredPointers) -> None:
        self._out = out
        self._types = types
        self._layouts = layouts
        self._pointers = pointers

    def load(self, buffer: int, offset: Int, subject: Type, manner: Manner = PLAIN) -> Value:
        unit, count = self._units(subject)
        if count is not None:
            size = self._layouts.size(unit)
            return record(*(self.load(buffer, _after(offset, k * size), unit, manner) for k in range(count)))
        if kind := self._types.scalar(unit):
            return self.load_number(buffer, offset, kind, manner)
        if isinstance(unit, PointerType):
            return self._load_pointer(buffer, offset, unit, manner)
        layout = self._layouts.of(unit)
        if layout.zero_is_none and (kind := self._types.scalar(layout.variants["Some"][0].type)):
            number = self.load_number(buffer, offset, kind, manner)
            return enum_value(
                retype(compare(Op.NE, number, 0), WIDE), {"None": record(), "Some": record(number)}
            )
        if layout.is_union or layout.zero_is_none or unit == FunctionType(None):
            words = [
                self.load_number(buffer, _after(offset, at), word, manner) for at, word in _words(layout)
            ]
            return record(*words) if layout.is_union else Opaque(f"`{unit}` read from memory")
        variants = {
            name: record(
                *(self.load(buffer, _after(offset, each.offset), each.type, manner) for each in members)
            )
            for name, members in layout.variants.items()
        }
        if layout.tag is None:
            return variants.get("", record())
        return enum_value(retype(self.load_number(buffer, offset, layout.tag, manner), WIDE), variants)

    def store(self, buffer: int, offset: Int, subject: Type, value: Value, manner: Manner = PLAIN) -> None:
        unit, count = self._units(subject)
        layout = self._layouts.of(unit)
        if count is not None:
            for k in range(count):
                self.store(buffer, _after(offset, k * layout.size), unit, part(value, k), manner)
        elif kind := self._types.scalar(unit):
            self.store_number(buffer, offset, kind, value, manner)
        elif layout.zero_is_none and (kind := self._types.scalar(layout.variants["Some"][0].type)):
            tag, number = part(value, TAG), part(part(value, "Some"), 0)
            bits = self._out.choose(compare(Op.EQ, tag, 0), ZERO, number) if isinstance(tag, Int) else tag
            self.store_number(buffer, offset, kind, bits, manner)
        elif layout.tag:
            self._store_variant(buffer, offset, unit, value, manner)
        elif "" in layout.variants and not layout.is_union:
            for index, member in enumerate(layout.variants[""]):
                self.store(buffer, _after(offset, member.offset), member.type, part(value, index), manner)
        else:
            for index, (at, word) in enumerate(_words(layout)):
                bits = part(value, index) if layout.is_union else Opaque(f"`{unit}` as a number")
                self.store_number(buffer, _after(offset, at), word, bits, manner)

    def load_number(self, buffer: int, offset: Int, kind: Scalar, manner: Manner = PLAIN) -> Int:
        access, target = self.access(buffer, offset, bytes_of(kind), manner.strong), self._out.register()
        self._out.emit(Load(self._out.site(manner.operation or "read", manner.ptx), target, access))
        return from_bits(target, kind)

    def store_number(
        self, buffer: int, offset: Int, kind: Scalar, value: Value, manner: Manner = PLAIN
    ) -> None:
        bits = self.bits(value, kind)
        access = self.access(buffer, offset, bytes_of(kind), manner.strong)
        self._out.emit(Store(self._out.site(manner.operation or "write", manner.ptx), access, bits.expr))

    def access(self, buffer: int, offset: Int, width: int, strong: Strong | None) -> Access:
        """Assumes first that it is in bounds, where the buffer's size is known."""
        size = self._out.buffers[buffer].size
        if size is not None:
            name = self._out.buffer_origins[buffer].name
            self._out.assume(within(offset, 0, size - width), Because.BOUNDS, f"index into `{name}`")
        return Access(buffer, offset.expr, width, strong)

    def bits(self, value: Value, kind: Scalar) -> Int:
        """What memory holds for a value."""
        unsigned = Scalar(kind.bits)
        if isinstance(value, Int):
            return wrap(unsigned, value)
        what = value.what if isinstance(value, Opaque) else "an address"
        return self._out.havoc(unsigned, "uninitialised memory" if is_undefined(value) else what)

    def _units(self, subject: Type) -> tuple[Type, int | None]:
        unit, count = self._types.flat(subject)
        if count is not None and count > MAX_COPIED:
            raise Unmodelled(f"a copy of more than {MAX_COPIED} elements at once")
        return unit, count

    def _load_pointer(self, buffer: int, offset: Int, pointer: PointerType, manner: Manner) -> Value:
        self.load_number(buffer, offset, USIZE, manner)
        is_slice = isinstance(self._types.plain(pointer.target), SliceType)
        length = self.load_number(buffer, _after(offset, 8), USIZE, manner) if is_slice else None
        fixed = isinstance(offset.expr, Const) and self._out.buffers[buffer].space is Space.GLOBAL
        if not fixed or self._out.buffer_origins[buffer].name in self._pointers.distrusted:
            return Opaque("a pointer that was read from memory")
        self._pointers.followed.add((buffer, offset.low))
        indexed = pointer.raw or is_slice
        name = _element_name(self._out.buffer_origins[buffer], offset.low)
        origin = BufferOrigin(
            name, self._layouts.shape(pointer.target), indexed, self._out.buffer_origins[buffer].span
        )
        inner = self._out.buffer(("stored", buffer, offset.low), Buffer(Space.GLOBAL), origin)
        return Pointer.to(InBuffer(inner, may_be_null=pointer.raw), ZERO).with_metadata(length)

    def _store_variant(self, buffer: int, offset: Int, enum: Type, value: Value, manner: Manner) -> None:
        layout, tags = self._layouts.of(enum), self._types.tags(enum)
        assert layout.tag and tags
        tag = part(value, TAG)
        tag = tag if isinstance(tag, Int) else self._out.havoc(layout.tag, f"a variant of `{enum}`")
        self.store_number(buffer, offset, layout.tag, tag, manner)
        for name, members in layout.variants.items():
            chosen = compare(Op.EQ, tag, tags[name])
            if members and chosen.known != 0:
                with self._out.when(chosen):
                    for index, member in enumerate(members):
                        item = part(part(value, name), index)
                        self.store(buffer, _after(offset, member.offset), member.type, item, manner)


def from_bits(register: int, kind: Scalar, marks: int = 0) -> Int:
    """The value of a register that a load has filled."""
    bits = any_of(Scalar(8 * bytes_of(kind)), Var(register), marks)
    return compare(Op.NE, bits, 0) if kind == BOOL else wrap(kind, bits)


def _after(offset: Int, distance: int) -> Int:
    return binary(Op.ADD, offset, distance)


def _words(layout: Layout) -> list[tuple[int, Scalar]]:
    return [(at, Scalar(8 * layout.align)) for at in range(0, layout.size, layout.align)]


def _element_name(origin: BufferOrigin, offset: int) -> str:
    name, shape = origin.name, origin.shape
    if origin.indexed and (offset >= shape.size or not shape.fields):
        shape = Shape(0, element=shape)
    while shape.element or shape.fields:
        if shape.element:
            index, offset = divmod(offset, max(shape.element.size, 1))
            name, shape = f"{name}[{index}]", shape.element
        else:
            field_name, start, shape = max(shape.fields, key=lambda each: (each[1] <= offset, each[1]))
            name, offset = f"{name}.{field_name}", offset - start
    return name
