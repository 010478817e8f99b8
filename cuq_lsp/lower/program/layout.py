"""Sizes and field offsets on a 64-bit target.

`repr(C)` layouts are exact. Rust leaves the others unspecified; ours have rustc's sizes and order
fields as it usually does, by falling alignment. An enum that rustc would pack into a field's unused
values has no layout here, except an `Option` of a pointer or of a non-zero number.
"""

import re
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field

from cuq_lsp.kernel.origin import Shape
from cuq_lsp.kernel.program import Scalar
from cuq_lsp.lower.errors import Unmodelled
from cuq_lsp.lower.program.builtin_types import SCALARS, Definition, Fields
from cuq_lsp.lower.program.types import Types
from cuq_lsp.lower.values.model import BOOL
from cuq_lsp.mir.types import NEVER, ArrayType, BoundType, FunctionType, Path, PointerType, SliceType, Type

_WORD = 8


@dataclass(frozen=True)
class Member:
    name: str
    offset: int
    type: Type


@dataclass(frozen=True)
class Layout:
    size: int
    align: int
    variants: Mapping[str, tuple[Member, ...]] = field(default_factory=dict)  # "" for a struct or union
    tag: Scalar | None = None  # at offset 0
    is_union: bool = False
    zero_is_none: bool = False  # an `Option` with no tag


class Layouts:
    def __init__(self, types: Types) -> None:
        self._types = types
        self._known: dict[Type, Layout] = {}

    def of(self, subject: Type) -> Layout:
        """A slice has the layout of one item."""
        subject = self._types.plain(subject)
        if subject not in self._known:
            self._known[subject] = self._compute(subject)
        return self._known[subject]

    def size(self, subject: Type) -> int:
        return self.of(subject).size

    def is_wide(self, pointer: PointerType) -> bool:
        return isinstance(self._types.plain(pointer.target), SliceType | BoundType)

    def shape(self, subject: Type) -> Shape:
        """For naming elements; plain bytes if the layout is not known."""
        try:
            layout = self.of(subject)
        except Unmodelled:
            return Shape(1)
        subject = self._types.plain(subject)
        if isinstance(subject, SliceType):
            return self.shape(subject.element)
        if isinstance(subject, ArrayType):
            return Shape(layout.size, element=self.shape(subject.element))
        if kind := self._types.scalar(subject):
            return Shape(layout.size, is_float=kind.is_float, signed=kind.signed)
        members = () if layout.is_union else layout.variants.get("", ())
        fields = tuple(
            (each.name, each.offset, self.shape(each.type)) for each in members if self.size(each.type)
        )
        return Shape(layout.size, fields=fields)

    def scalars(self, subject: Type, offset: int = 0) -> Iterator[tuple[tuple[Hashable, ...], int, Type]]:
        """The keys, offset and type of each part that is neither an array nor a struct."""
        unit, count = self._types.flat(subject)
        layout = self.of(unit)
        if count is not None:
            for index in range(count):
                for keys, at, leaf in self.scalars(unit, offset + index * layout.size):
                    yield (index, *keys), at, leaf
        elif "" in layout.variants and not layout.is_union:
            for index, member in enumerate(layout.variants[""]):
                for keys, at, leaf in self.scalars(member.type, offset + member.offset):
                    yield (index, *keys), at, leaf
        elif layout.size:
            yield (), offset, unit

    def has_zero_niche(self, subject: Type) -> bool:
        """Whether this is an `Option` that stores `None` as a zero."""
        if not (
            isinstance(subject, Path) and subject.in_core and subject.name == "Option" and subject.arguments
        ):
            return False
        inner = subject.arguments[0]
        if isinstance(inner, Path):
            return inner.in_core and inner.name.startswith(("NonZero", "NonNull"))
        return isinstance(inner, PointerType) and not inner.raw

    def _compute(self, subject: Type) -> Layout:
        if kind := self._types.scalar(subject):
            return Layout(bytes_of(kind), bytes_of(kind))
        if isinstance(subject, PointerType):
            return Layout(_WORD * (1 + self.is_wide(subject)), _WORD)
        if isinstance(subject, FunctionType) or subject == NEVER:
            return Layout(_WORD, _WORD) if subject == FunctionType(None) else Layout(0, 1)
        if isinstance(subject, SliceType):
            return self.of(subject.element)
        if isinstance(subject, ArrayType):
            item = self.of(subject.element)
            return Layout(item.size * self._types.amount(subject.length), item.align)
        definition = self._types.definition(subject)
        if definition is None:
            raise Unmodelled(f"the memory layout of `{subject}`")
        if definition.kind == "enum":
            return self._enum(subject, definition)
        members, end, align = self._arrange(definition.variants[""], definition, 0)
        align = max(align, _repr_number(definition, "align") or 1)
        return Layout(_round_up(end, align), align, {"": members}, is_union=definition.kind == "union")

    def _arrange(
        self, fields: Fields, definition: Definition, start: int
    ) -> tuple[tuple[Member, ...], int, int]:
        """The members, where they end and their alignment."""
        packed = _repr_number(definition, "packed") or (1 if "packed" in definition.repr else 1 << 30)
        layouts = [self.of(each) for _, each in fields]
        aligns = [min(layout.align, packed) for layout in layouts]
        order = list(range(len(fields)))
        if "C" not in definition.repr and SCALARS.keys().isdisjoint(definition.repr):
            order.sort(key=aligns.__getitem__, reverse=start == 0)
        offsets, end = {}, start
        for index in order:
            offsets[index] = _round_up(start if definition.kind == "union" else end, aligns[index])
            end = max(end, offsets[index] + layouts[index].size)
        members = tuple(Member(name, offsets[index], each) for index, (name, each) in enumerate(fields))
        return members, end, max(aligns, default=1)

    def _enum(self, subject: Type, definition: Definition) -> Layout:
        if self.has_zero_niche(subject):
            inner = definition.variants["Some"][0][1]
            variants = {"None": (), "Some": (Member("0", 0, inner),)}
            return Layout(self.size(inner), self.of(inner).align, variants, zero_is_none=True)
        tags = self._types.tags(subject)
        fields = [each for fields in definition.variants.values() for _, each in fields]
        if not tags or (not definition.repr and (len(tags) < 2 or any(map(self._has_unused_values, fields)))):
            raise Unmodelled(f"the memory layout of `{subject}`")
        tag = _tag_type(definition, list(tags.values()))
        start = bytes_of(tag)
        if "C" in definition.repr:
            start = _round_up(start, max((self.of(each).align for each in fields), default=1))
        arranged = {
            name: self._arrange(each, definition, start) for name, each in definition.variants.items()
        }
        align = max(
            bytes_of(tag), _repr_number(definition, "align") or 1, *(each[2] for each in arranged.values())
        )
        size = _round_up(max(each[1] for each in arranged.values()), align)
        return Layout(size, align, {name: each[0] for name, each in arranged.items()}, tag)

    def _has_unused_values(self, subject: Type) -> bool:
        if isinstance(subject, Path) and subject.name.startswith(("NonZero", "NonNull", "char")):
            return True
        unit, _ = self._types.flat(subject)
        if isinstance(unit, PointerType):
            return not unit.raw
        definition = self._types.definition(unit)
        if definition is None:
            return self._types.scalar(unit) == BOOL
        return definition.kind == "enum" or any(
            self._has_unused_values(each) for _, each in definition.variants[""]
        )


def bytes_of(kind: Scalar) -> int:
    return (kind.bits + 7) // 8


def _tag_type(definition: Definition, tags: list[int]) -> Scalar:
    stated = next((SCALARS[name] for name in definition.repr if name in SCALARS), None)
    sizes = (32, 64) if "C" in definition.repr else (8, 16, 32, 64, 128)
    kinds = (Scalar(bits, min(tags) < 0) for bits in sizes)
    return stated or next(kind for kind in kinds if kind.lowest <= min(tags) and max(tags) <= kind.highest)


def _repr_number(definition: Definition, name: str) -> int | None:
    found = (re.fullmatch(rf"{name}\((\d+)\)", part) for part in definition.repr)
    return next((int(match[1]) for match in found if match), None)


def _round_up(offset: int, align: int) -> int:
    return -(-offset // align) * align
