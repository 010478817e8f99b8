"""Takes a value apart into the numbers that memory holds for it, and puts one together from them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from cuq_lsp.kernel.expr import Op
from cuq_lsp.kernel.program import Scalar
from cuq_lsp.lower.errors import Unmodelled
from cuq_lsp.lower.output.emitter import Emitter
from cuq_lsp.lower.program.layout import Layout, Member
from cuq_lsp.lower.program.types import Types
from cuq_lsp.lower.storage.private import part
from cuq_lsp.lower.values.arithmetic import both, compare, either, negate, retype, select, wrap
from cuq_lsp.lower.values.merging import as_pointer
from cuq_lsp.lower.values.model import (
    BOOL,
    FALSE,
    TAG,
    TRUE,
    UNDEFINED,
    WIDE,
    Int,
    Opaque,
    Pointer,
    Value,
    constant,
    enum_value,
    record,
)
from cuq_lsp.mir.types import FunctionType, PointerType, Type

MAX_COPIED = 4096  # numbers in one value that is loaded or stored at once
_WIDEST_PADDING = 16
INVALID_BYTES = Opaque("a `MaybeUninit` that may hold no valid `bool` or enum")


@dataclass(frozen=True, slots=True)
class Piece:
    offset: int
    size: int
    value: Value  # `UNDEFINED` for padding
    guard: Int = TRUE  # which variant it belongs to


@dataclass(frozen=True)
class Decoder:
    types: Types
    out: Emitter
    read_bits: Callable[[int, int], Value]  # an unsigned number, by its offset and size
    read_pointer: Callable[[int, PointerType | FunctionType], Value]
    most: int = MAX_COPIED

    def value(self, subject: Type, offset: int = 0) -> Value:
        valid = self._valid(subject, offset)
        return INVALID_BYTES if self.types.may_hold_invalid(subject) else valid

    def _valid(self, subject: Type, offset: int) -> Value:
        unit, count = _units(self.types, subject, self.most)
        layout = self.types.layout(unit)
        if count is not None:
            return record(*(self.value(unit, offset + k * layout.size) for k in range(count)))
        if kind := self.types.scalar(unit):
            return as_kind(self.read_bits(offset, layout.size), kind)
        if isinstance(unit, PointerType | FunctionType) and layout.size:
            return self.read_pointer(offset, unit)
        if layout.kind == "union":
            return record(*(self.read_bits(offset + at, layout.align) for at in _words(layout)))
        if layout.kind != "enum":
            return self._fields(layout.variants.get("", ()), offset)
        tag = self.discriminant(unit, offset)
        known = tag.known if isinstance(tag, Int) else None
        held = (name for name in layout.possible_variants if known in (None, layout.discriminants.get(name)))
        return enum_value(tag, {name: self._fields(layout.variants[name], offset) for name in held})

    def discriminant(self, enum: Type, offset: int = 0) -> Value:
        layout = self.types.layout(enum)
        tag, discriminants = layout.tag, layout.discriminants
        if not discriminants or not (tag or layout.untagged):
            return Opaque(f"a variant of `{enum}`")
        if tag is None:
            return constant(discriminants[layout.untagged])
        bits = self.read_bits(offset + tag.offset, tag.size)
        if not isinstance(bits, Int):
            return Opaque(f"a variant of `{enum}`")
        if not layout.untagged:
            return retype(wrap(Scalar(8 * tag.size, min(discriminants.values()) < 0), bits), WIDE)
        found = constant(discriminants[layout.untagged])
        for name, stored in tag.bits.items():
            found = self.out.small(select(compare(Op.EQ, bits, stored), constant(discriminants[name]), found))
        return found

    def _fields(self, members: tuple[Member, ...], offset: int) -> Value:
        return record(*(self.value(each.type, offset + each.offset) for each in members))


@dataclass(frozen=True)
class Encoder:
    types: Types
    out: Emitter

    def pieces(self, subject: Type, value: Value, offset: int = 0, guard: Int = TRUE) -> Iterator[Piece]:
        """They cover every byte, since Rust writes a value's padding too."""
        unit, count = _units(self.types, subject, MAX_COPIED)
        layout = self.types.layout(unit)
        if count is not None:
            for k in range(count):
                yield from self.pieces(unit, part(value, k), offset + k * layout.size, guard)
        elif layout.kind == "enum":
            yield from self._enum(unit, layout, value, offset, guard)
        elif layout.kind == "struct":
            yield from self._fields(layout, "", value, offset, guard)
        elif layout.kind == "union":
            for k, at in enumerate(_words(layout)):
                yield Piece(offset + at, layout.align, part(value, k), guard)
        elif isinstance(unit, PointerType) and layout.size > layout.align:
            metadata = value.metadata if isinstance(value, Pointer) else None
            yield Piece(
                offset,
                layout.align,
                value.with_metadata(None) if isinstance(value, Pointer) else value,
                guard,
            )
            yield Piece(offset + layout.align, layout.align, metadata or Opaque("a length"), guard)
        elif layout.size:
            yield Piece(offset, layout.size, value, guard)

    def _enum(self, enum: Type, layout: Layout, value: Value, offset: int, guard: Int) -> Iterator[Piece]:
        tag, names = layout.tag, layout.possible_variants
        if tag is None:
            for name in names:
                yield from self._fields(layout, name, part(value, name), offset, guard)
            return
        held = part(value, TAG)
        held = held if isinstance(held, Int) else self.out.havoc(Scalar(64, True), f"a variant of `{enum}`")
        if not layout.untagged:
            yield Piece(offset + tag.offset, tag.size, held, guard)
        others = FALSE
        for name in names:
            chosen = negate(others) if name == names[-1] else compare(Op.EQ, held, layout.discriminants[name])
            others = self.out.small(either(others, chosen))
            if (chosen := both(guard, chosen)).known != 0:
                if layout.untagged and name in tag.bits:
                    yield Piece(offset + tag.offset, tag.size, constant(tag.bits[name]), chosen)
                yield from self._fields(layout, name, part(value, name), offset, chosen)

    def _fields(self, layout: Layout, variant: str, value: Value, offset: int, guard: Int) -> Iterator[Piece]:
        members, tag = layout.variants[variant], layout.tag
        for index, member in enumerate(members):
            yield from self.pieces(member.type, part(value, index), offset + member.offset, guard)
        taken = [(each.offset, each.offset + self.types.size(each.type)) for each in members]
        taken += [(tag.offset, tag.offset + tag.size)] if tag else []
        at = 0
        for start, end in sorted([*taken, (layout.size, layout.size)]):
            yield from (Piece(offset + gap, size, UNDEFINED, guard) for gap, size in aligned_words(at, start))
            at = max(at, end)


def aligned_words(start: int, end: int) -> Iterator[tuple[int, int]]:
    """The offsets and sizes of the fewest accesses that cover a range."""
    while start < end:
        size = min(start & -start or _WIDEST_PADDING, 1 << (end - start).bit_length() - 1, _WIDEST_PADDING)
        yield start, size
        start += size


def pointer_reader(
    types: Types, read_bits: Callable[[int, int], Value], otherwise: Value
) -> Callable[[int, Type], Value]:
    """For a `Decoder` of bytes that may hold an address."""

    def read_pointer(offset: int, pointer: Type) -> Value:
        address, is_wide = as_pointer(read_bits(offset, 8)), types.size(pointer) > 8
        return address.with_metadata(read_bits(offset + 8, 8) if is_wide else None) if address else otherwise

    return read_pointer


def as_kind(bits: Value, kind: Scalar) -> Value:
    """The number of this type that has these bits."""
    if not isinstance(bits, Int):
        return bits
    return compare(Op.NE, bits, 0) if kind == BOOL else wrap(kind, bits)


def _units(types: Types, subject: Type, most: int) -> tuple[Type, int | None]:
    unit, count = types.flat(subject)
    if count is not None and count > most:
        raise Unmodelled(f"a copy of more than {most} elements at once")
    return unit, count


def _words(layout: Layout) -> range:
    return range(0, layout.size, layout.align)
