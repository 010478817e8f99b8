"""What lowering needs to know about a type: its plain form, its layout and its variants."""

from collections.abc import Callable, Iterable, Iterator, Mapping

from cuq_lsp.kernel.origin import Shape
from cuq_lsp.kernel.program import Scalar
from cuq_lsp.lower.errors import Unmodelled
from cuq_lsp.lower.program import builtin_types
from cuq_lsp.lower.program.builtin_types import CORE_TAGS, SCALARS, is_primitive, is_unresolved
from cuq_lsp.lower.program.debug_types import DebugTypes
from cuq_lsp.lower.program.layout import Layout, Member, Tag, bytes_of
from cuq_lsp.lower.program.resolver import Resolver
from cuq_lsp.mir.types import (
    NEVER,
    UNIT,
    Amount,
    ArrayType,
    BoundType,
    FunctionType,
    Path,
    PointerType,
    SliceType,
    TupleType,
    Type,
    components,
    named,
)

_WORD = 8


class Types:
    """`describe` asks rustc about a type that the crate's debug information leaves out."""

    def __init__(self, debug: DebugTypes, resolver: Resolver, describe: Callable[[Type], None]) -> None:
        self.debug = debug
        self.resolver = resolver
        self._describe = describe
        self._plain: dict[Type, Type] = {}
        self._layouts: dict[Type, Layout] = {UNIT: Layout(0, 1, "struct", {"": ()}), NEVER: Layout(0, 1)}

    def plain(self, subject: Type) -> Type:
        """Without the wrappers that change nothing about how a value is stored."""
        found = self._plain.get(subject)
        if found is None:
            normal = self.normalised(subject)
            inner = builtin_types.unwrapped(normal)
            found = normal if inner is None else self.plain(inner)
            if not is_unresolved(found):  # a later call may yet show what it is
                self._plain[subject] = found
        return found

    def normalised(self, subject: Type) -> Type:
        """What an associated type stands for."""
        return self.resolver.resolve(subject) if is_unresolved(subject) else subject

    def is_wrapper(self, subject: Type) -> bool:
        return builtin_types.unwrapped(self.normalised(subject)) is not None

    def scalar(self, subject: Type) -> Scalar | None:
        subject = self.plain(subject)
        return SCALARS.get(subject.name) if isinstance(subject, Path) and is_primitive(subject) else None

    def pointee(self, subject: Type) -> Type:
        pointer = self.plain(subject)
        if not isinstance(pointer, PointerType):
            raise Unmodelled(f"a pointer of type `{subject}`")
        return pointer.target

    def flat(self, subject: Type) -> tuple[Type, int | None]:
        """The innermost elements of an array or slice, and how many make up an array or one slice item."""
        subject = self.plain(subject)
        if isinstance(subject, SliceType):
            return self.flat(subject.element)
        if isinstance(subject, ArrayType):
            unit, count = self.flat(subject.element)
            return unit, self.amount(subject.length) * (1 if count is None else count)
        return subject, None

    def amount(self, subject: Type) -> int:
        if not isinstance(value := self.normalised(subject), Amount):
            raise Unmodelled(f"the value of `{subject}`")
        return int(value.value)

    def tags(self, subject: Type) -> Mapping[str, int] | None:
        """The discriminant of each variant, if this is an enum and they are known."""
        enum = self.normalised(subject)
        if not isinstance(enum, Path) or is_primitive(enum):
            return None
        if enum.plain in CORE_TAGS:
            return CORE_TAGS[enum.plain]
        layout = self.debug.layout(self.resolver.relative(enum)) or self._declared(enum, insist=True)
        return (layout.discriminants or None) if layout else None

    def definition(self, subject: Type) -> Layout | None:
        """Of a struct, enum, union, tuple or closure, if that takes no further run of rustc."""
        return self._declared(self.plain(subject), insist=False)

    def is_union(self, subject: Type, insist: bool = False) -> bool:
        """`core` keeps its unions behind wrappers. With `insist`, not knowing is an error."""
        subject = self.plain(subject)
        if not isinstance(subject, Path) or subject.in_core:
            return False
        layout = self.debug.layout(self.resolver.relative(subject)) or (
            self.layout(subject) if insist else None
        )
        return layout is not None and layout.kind == "union"

    def is_unsized(self, subject: Type) -> bool:
        subject = self.plain(subject)
        if isinstance(subject, Path) and not is_primitive(subject):
            return self.debug.is_unsized(self.resolver.resolve(subject))
        return isinstance(subject, SliceType | BoundType)

    def has_zero_niche(self, subject: Type) -> bool:
        """Whether this is one of the `Option`s for which Rust promises that `None` is a zero."""
        if not (isinstance(subject, Path) and subject.plain == "core::option::Option"):
            return False
        inner = self.normalised(subject.arguments[0])
        if isinstance(inner, Path):
            return inner.in_core and inner.name in ("NonZero", "NonNull")
        return (
            not inner.raw
            if isinstance(inner, PointerType)
            else isinstance(inner, FunctionType) and not inner.item
        )

    def may_have_cell(self, subject: Type) -> bool:
        """Whether a value may change behind a shared reference."""
        subject = self.normalised(subject)
        if isinstance(subject, Path) and builtin_types.is_cell(subject):
            return True
        if isinstance(subject, PointerType | Amount | FunctionType) or self.plain(subject) == UNIT:
            return False
        if (
            isinstance(subject, ArrayType | SliceType | TupleType)
            or is_primitive(subject)
            or self.is_wrapper(subject)
        ):
            return any(
                map(self.may_have_cell, components(subject)[: 1 if isinstance(subject, ArrayType) else None])
            )
        layout = self.definition(subject)
        return layout is None or any(
            self.may_have_cell(member.type) for members in layout.variants.values() for member in members
        )

    def has_maybe_uninit(self, subject: Type) -> bool:
        """Whether a copy of it keeps bytes that are padding to what it holds."""
        return any(map(builtin_types.is_maybe_uninit, self._stored_within(subject)))

    def own_maybe_uninit(self, subject: Type) -> Iterator[Type]:
        """Each `MaybeUninit` in it, but for those that a type of `core` looks after."""
        parts = self._stored_within(subject, lambda part: not (isinstance(part, Path) and part.in_core))
        return filter(builtin_types.is_maybe_uninit, parts)

    def has_variants(self, subject: Type) -> bool:
        """Whether an enum or union is stored in it."""
        parts = (each for each in self._stored_within(subject) if isinstance(each, Path))
        layouts = (self.definition(each) for each in parts if not is_primitive(each))
        return any(each is not None and each.kind in ("enum", "union") for each in layouts)

    def may_hold_invalid(self, subject: Type) -> bool:
        """Whether it is a `MaybeUninit`, or an array of them, around a type that lacks some bit patterns."""
        for part in self._stored_within(subject):
            if builtin_types.is_maybe_uninit(part):
                return any(map(self._is_bool_or_enum, self._stored_within(part)))
            if not (isinstance(part, ArrayType) or self.is_wrapper(part)):
                break
        return False

    def layout(self, subject: Type, insist: bool = True) -> Layout:
        """A slice has the layout of one item. With `insist`, rustc is run again if need be."""
        subject = self.plain(subject)
        if subject not in self._layouts:
            self._layouts[subject] = self._lay_out(subject, insist)
        return self._layouts[subject]

    def size(self, subject: Type) -> int:
        return self.layout(subject).size

    def offset_of(self, subject: Type, steps: Iterable[tuple[int, int]]) -> int:
        """Each step has the numbers of a variant and of its field."""
        total = 0
        for variant, field in steps:
            layout = self._declared(subject, insist=True)
            if layout is None:
                raise Unmodelled(f"the memory layout of `{subject}`")
            member = [*layout.variants.values()][variant][field]
            total, subject = total + member.offset, member.type
        return total

    def as_words(self, subject: Type) -> Type:
        """A type with the same bytes and no gaps or invalid values, for a copy that ignores types."""
        layout = self.layout(subject)
        sizes = [*self._number_sizes(subject)]
        if sum(sizes) == layout.size:
            return subject
        word = min(layout.align, max(sizes, default=_WORD), _WORD)
        return ArrayType(named(f"u{8 * word}"), Amount(layout.size // word))

    def alignment(self, subject: Type) -> int:
        """1 if it is not known."""
        try:
            return self.layout(subject, insist=False).align
        except Unmodelled:
            return 1

    def shape(self, subject: Type) -> Shape:
        """For naming elements; plain bytes if the layout is not known."""
        try:
            layout = self.layout(subject, insist=False)
        except Unmodelled:
            return Shape(1)
        subject = self.plain(subject)
        if isinstance(subject, SliceType):
            return self.shape(subject.element)
        if isinstance(subject, ArrayType):
            return Shape(layout.size, element=self.shape(subject.element))
        if kind := self.scalar(subject):
            return Shape(layout.size, is_float=kind.is_float, signed=kind.signed)
        members = layout.variants[""] if layout.kind == "struct" else ()
        fields = ((each.name, each.offset, self.shape(each.type)) for each in members)
        return Shape(layout.size, fields=tuple(field for field in fields if field[2].size))

    def _stored_within(
        self, subject: Type, enters: Callable[[Type], bool] = lambda _: True
    ) -> Iterator[Type]:
        """Itself and its parts at any depth, outermost first and with their wrappers."""
        subject = self.normalised(subject)
        yield subject
        if inner := subject.element if isinstance(subject, ArrayType) else builtin_types.unwrapped(subject):
            yield from self._stored_within(inner, enters)
        elif enters(subject) and not (
            is_primitive(subject) or isinstance(subject, PointerType | FunctionType)
        ):
            layout = self.definition(subject)
            members = [each.type for fields in layout.variants.values() for each in fields] if layout else []
            for part in components(subject) if isinstance(subject, TupleType) else members:
                yield from self._stored_within(part, enters)

    def _is_bool_or_enum(self, subject: Type) -> bool:
        layout = self.definition(subject) if isinstance(subject, Path) and not is_primitive(subject) else None
        return subject == named("bool") or (layout is not None and layout.kind == "enum")

    def _number_sizes(self, subject: Type) -> Iterator[int]:
        """Those within an enum or union are left out."""
        unit, count = self.flat(subject)
        layout = self.layout(unit)
        members = layout.variants[""] if layout.kind == "struct" else ()
        once = (
            [size for each in members for size in self._number_sizes(each.type)]
            if layout.kind
            else [layout.size]
        )
        return iter(once * (1 if count is None else count))

    def _lay_out(self, subject: Type, insist: bool) -> Layout:
        if kind := self.scalar(subject):
            return Layout(bytes_of(kind), bytes_of(kind))
        if isinstance(subject, PointerType):
            return Layout(_WORD * (1 + self.is_unsized(subject.target)), _WORD)
        if isinstance(subject, FunctionType):
            return Layout(0, 1) if subject.item else Layout(_WORD, _WORD)
        if isinstance(subject, SliceType):
            return self.layout(subject.element, insist)
        if isinstance(subject, ArrayType):
            item = self.layout(subject.element, insist)
            return Layout(item.size * self.amount(subject.length), item.align)
        if isinstance(subject, Path) and self.has_zero_niche(subject):
            inner = self.layout(subject.arguments[0], insist)
            variants = {"None": (), "Some": (Member("0", 0, subject.arguments[0]),)}
            tag = Tag(0, inner.align, {"None": 0})
            return Layout(inner.size, inner.align, "enum", variants, CORE_TAGS[subject.plain], tag, "Some")
        if layout := self._declared(subject, insist):
            return layout
        raise Unmodelled(f"the memory layout of `{subject}`")

    def _declared(self, subject: Type, insist: bool) -> Layout | None:
        layout = self.debug.layout(self.resolver.resolve(subject))
        if layout is None and insist:
            self._describe(subject)
            return self.debug.layout(self.resolver.resolve(subject))
        return layout
