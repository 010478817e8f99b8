"""What lowering needs to know about a type: its plain form, its fields and its variants."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from cuq_lsp.kernel.program import Scalar
from cuq_lsp.lower.errors import Unmodelled
from cuq_lsp.lower.values import BOOL
from cuq_lsp.mir.parser import parse_type
from cuq_lsp.mir.syntax import MirError
from cuq_lsp.mir.types import (
    UNIT,
    Amount,
    ArrayType,
    Path,
    PointerType,
    Segment,
    SliceType,
    Substitution,
    TupleType,
    Type,
    components,
    named,
    substitute,
)
from cuq_lsp.rust import Compiled
from cuq_lsp.rust.declarations import Field, TypeDeclaration

SCALARS = {
    **{
        f"{'ui'[signed]}{bits}": Scalar(bits, signed)
        for bits in (8, 16, 32, 64, 128)
        for signed in (False, True)
    },
    **{f"f{bits}": Scalar(bits, is_float=True) for bits in (16, 32, 64, 128)},
    "usize": Scalar(64),
    "isize": Scalar(64, signed=True),
    "char": Scalar(32),
    "bool": BOOL,
}
UNKNOWN = named("_")

# Types of `core` that have the representation of their one argument.
_WRAPPER = re.compile(
    r"(Sync)?UnsafeCell|Cell|MaybeUninit|ManuallyDrop|MaybeDangling|NonZero|Atomic|Align\d+"
    r"|Wrapping|Saturating|Reverse|NeverShortCircuit|AssertUnwindSafe|Pin"
)
_POINTER_WRAPPER = re.compile(r"NonNull|Unique|AtomicPtr")
_INTEGER_WRAPPER = re.compile(r"(?:Atomic|NonZero)?(Bool|[UI](?:\d+|size))(?:Inner|NoHighBit|NotAllOnes)?")
_EMPTY = re.compile(r"PhantomData|PhantomPinned|RangeFull")
_CELL = re.compile(r"Atomic\w*|\w*Cell")
_C_TYPES = {
    "c_int": "i32",
    "c_uint": "u32",
    "c_float": "f32",
    "c_double": "f64",
    "c_void": "u8",
    "c_char": "i8",
}

# For each variant, the generic arguments that are its fields.
_CORE_ENUMS: dict[str, dict[str, tuple[int, ...]]] = {
    "Option": {"None": (), "Some": (0,)},
    "Result": {"Ok": (0,), "Err": (1,)},
    "ControlFlow": {"Continue": (1,), "Break": (0,)},
    "Bound": {"Included": (0,), "Excluded": (0,), "Unbounded": ()},
    "Ordering": dict.fromkeys(("Relaxed", "Release", "Acquire", "AcqRel", "SeqCst"), ()),
    "FpCategory": dict.fromkeys(("Nan", "Infinite", "Zero", "Subnormal", "Normal"), ()),
}
_COMPARISON_TAGS = {"Less": -1, "Equal": 0, "Greater": 1}
_LENGTH = re.compile(r";\s*([^;\[\]]+?)\s*\]")
_LITERAL = re.compile(r"-?(0[xob][\da-fA-F_]+?|[\d_]+?)(?:[iu](?:\d+|size))?")
_SCOPED_ATOMIC = re.compile(r"(?:Block|Device|System|(?=AtomicF))Atomic([UIF](?:16|32|64))")
_MAX_ALIAS_DEPTH = 32

Fields = tuple[tuple[str, Type], ...]


@dataclass(frozen=True)
class Definition:
    kind: str  # "struct", "union" or "enum"
    variants: Mapping[str, Fields]  # a struct or union has one, named ""
    repr: tuple[str, ...] = ()
    file: str = ""


class Types:
    """`constant` gives the value of an integer constant by its path, if it can."""

    def __init__(self, compiled: Compiled, constant: Callable[[Path], int | None]) -> None:
        self._compiled = compiled
        self._index = compiled.index
        self._constant = constant
        self._plain: dict[Type, Type] = {}
        self._declarations: dict[str, TypeDeclaration | None] = {}
        self._definitions: dict[Type, Definition | None] = {}

    def plain(self, subject: Type) -> Type:
        """Without the wrappers that change nothing about how a value is stored."""
        found = self._plain.get(subject)
        if found is None:
            inner = _unwrapped(subject)
            if isinstance(subject, Path) and subject.owner and subject.trait and not subject.trait.in_core:
                inner = self._associated(subject.owner, subject.name)
                inner = None if inner == UNKNOWN else inner
            found = self._plain[subject] = subject if inner is None else self.plain(inner)
        return found

    def is_wrapper(self, subject: Type) -> bool:
        if not isinstance(subject, Path) or self.plain(subject) == subject:
            return False
        return subject.owner is None or self.is_wrapper(self._associated(subject.owner, subject.name))

    def scalar(self, subject: Type) -> Scalar | None:
        subject = self.plain(subject)
        if isinstance(subject, Path) and len(subject.segments) == 1 and subject.owner is None:
            return SCALARS.get(subject.name)
        return None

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
        value = subject.value if isinstance(subject, Amount) else None
        if isinstance(subject, Path):
            value = self._constant(subject)
        if value is None:
            raise Unmodelled(f"the value of `{subject}`")
        return value

    def tags(self, subject: Type) -> dict[str, int] | None:
        """The discriminant of each variant, if this is an enum whose declaration is known."""
        if not isinstance(subject, Path) or not subject.segments:
            return None
        if subject.plain == "core::cmp::Ordering":
            return _COMPARISON_TAGS
        if subject.in_core:
            return {name: tag for tag, name in enumerate(_CORE_ENUMS.get(subject.name, ()))} or None
        declaration = self.declaration(subject)
        if declaration is None or declaration.kind != "enum":
            return None
        tags: dict[str, int] = {}
        tag: int | None = -1
        for variant in declaration.variants:
            if variant.discriminant:
                tag = self.number(variant.discriminant, f"{subject.plain}::{variant.name}::{{constant#0}}")
            elif tag is not None:
                tag += 1
            if tag is None or variant.conditional:
                return None
            tags[variant.name] = tag
        return tags

    def declaration(self, subject: Type) -> TypeDeclaration | None:
        if not isinstance(subject, Path) or subject.owner or subject.in_core or subject.plain in SCALARS:
            return None
        path = subject.plain
        if path not in self._declarations:
            self._declarations[path] = self._declared(subject)
        return self._declarations[path]

    def _declared(self, path: Path) -> TypeDeclaration | None:
        found = self._index.type(path.plain)
        if found is None:
            written = len(path.name) > 1 and not path.name.islower() and self._index.declaring_macros
            doubtful = written and any(path.name in call for call in self._index.macro_calls(written))
        else:
            fields = (*found.fields, *(field for variant in found.variants for field in variant.fields))
            conditional = any(each.conditional for each in fields) or any(
                each.conditional for each in found.variants
            )
            by_macro = any("$" in field.type for field in fields)
            doubtful = (conditional or by_macro) and self._compiled.is_editable(found.span.file)
        return self._compiled.expanded.type(path.plain) if doubtful else found

    def _associated(self, owner: Type, name: str) -> Type:
        """`Owner::Name`, where just one impl for a type of that name declares it."""
        if not isinstance(owner, Path) or is_unresolved(owner):
            return UNKNOWN
        fitting = [
            (impl, alias, stated)
            for impl, alias in self._index.associated_types(name)
            if isinstance(
                stated := self.written(impl.type, (), {named(each): named(each) for each in impl.generics}),
                Path,
            )
            and stated.name == owner.name
        ]
        if len(fitting) != 1 or re.search(rf"::{name}\b", fitting[0][1].target):
            return UNKNOWN
        _, alias, stated = fitting[0]
        generics = dict(zip(stated.arguments, owner.arguments, strict=False))
        return self.written(alias.target, alias.scope, {**generics, named("Self"): owner})

    def definition(self, subject: Type) -> Definition | None:
        """A field whose type cannot be worked out has the type `UNKNOWN`."""
        if subject not in self._definitions:
            self._definitions[subject] = self._define(subject)
        return self._definitions[subject]

    def may_have_cell(self, subject: Type) -> bool:
        """Whether a value may change behind a shared reference."""
        if isinstance(subject, Path) and subject.in_core and _CELL.fullmatch(subject.name):
            return True
        if _inside_scoped_atomic(subject):
            return True
        if isinstance(subject, PointerType | Amount) or self.plain(subject) == UNIT:
            return False
        if isinstance(subject, ArrayType):
            return self.may_have_cell(subject.element)
        if not isinstance(subject, Path) or subject.in_core or subject.plain in (*SCALARS, "str"):
            return any(map(self.may_have_cell, components(subject)))
        definition = self.definition(subject)
        return definition is None or any(
            self.may_have_cell(field) for fields in definition.variants.values() for _, field in fields
        )

    def written(self, text: str, scope: tuple[str, ...], generics: Substitution, owner: str = "") -> Type:
        """A type as the source spells it within `scope`. `owner` holds its unnamed constants."""
        numbers = iter(range(len(text)))

        def length(found: re.Match[str]) -> str:
            unnamed = f"{owner}::{{constant#{next(numbers)}}}"
            if named(found[1]) in generics:
                return found[0]
            # A constant argument elsewhere in the type would shift the numbering.
            value = self.number(
                found[1], "" if re.search(r"<[^>]*[\d{]+\s*[,>]", _digitless(text)) else unnamed
            )
            return f"; {'_' if value is None else value}]"

        try:
            parsed = parse_type(_LENGTH.sub(length, " ".join(text.split())))
        except MirError:
            return UNKNOWN
        return self._resolve(parsed, scope, generics, 0)

    def _resolve(self, subject: Type, scope: tuple[str, ...], generics: Substitution, depth: int) -> Type:
        if subject in generics or depth > _MAX_ALIAS_DEPTH:
            return generics.get(subject, UNKNOWN)
        if not isinstance(subject, Path):
            inner = {each: self._resolve(each, scope, generics, depth) for each in components(subject)}
            return substitute(subject, inner)
        if subject.plain in SCALARS or subject.plain in ("str", "_", "!"):
            return subject
        owner = subject.owner or named(subject.segments[0].name)
        if subject.owner or owner in generics:
            return self._associated(self._resolve(owner, scope, generics, depth + 1), subject.name)
        arguments = tuple(self._resolve(each, scope, generics, depth) for each in subject.arguments)
        path = [each.name for each in subject.segments if each.name not in ("crate", "self", "super")]
        inside = "::".join([*scope, *path] if len(subject.segments) == 1 else path)
        declaration = self.declaration(named(inside))
        if declaration is None and (original := self._index.renamed(subject.plain)):
            return self._resolve(named(original, *subject.arguments), scope, generics, depth + 1)
        if declaration is None:
            return self._undeclared(subject, arguments)
        if declaration.kind == "alias":
            values = self._arguments(declaration, arguments)
            alias = "::".join([*declaration.scope, declaration.name])
            if not re.search(rf"\b{declaration.name}\b", declaration.target):
                return self.written(declaration.target, declaration.scope, values, alias)
            return UNKNOWN
        return named(
            "::".join([*declaration.scope, declaration.name] if len(path) == 1 else path), *arguments
        )

    def _undeclared(self, subject: Path, arguments: tuple[Type, ...]) -> Type:
        """Source names are not qualified, so one that no crate declares may be a constant or `core`'s."""
        if subject.name in _C_TYPES:
            return named(_C_TYPES[subject.name])
        of_core = Path((Segment("core"), Segment(subject.name, arguments)))
        if _unwrapped(of_core) is not None or subject.name in ("Option", "Result", "Range"):
            return of_core
        value = self._constant(subject) if subject.name.isupper() else None
        return (
            Path((*subject.segments[:-1], Segment(subject.name, arguments)))
            if value is None
            else Amount(value)
        )

    def _define(self, subject: Type) -> Definition | None:
        if isinstance(subject, TupleType):
            return Definition(
                "struct", {"": tuple((str(i), each) for i, each in enumerate(subject.elements))}
            )
        if isinstance(subject, Path) and subject.in_core:
            return _core_definition(subject)
        declaration = self.declaration(subject)
        if declaration is None or declaration.kind == "alias" or not isinstance(subject, Path):
            return None
        variants = {each.name: each.fields for each in declaration.variants}
        variants = variants if declaration.kind == "enum" else {"": declaration.fields}
        if any(field.conditional for fields in variants.values() for field in fields):
            return None
        generics = {**self._arguments(declaration, subject.arguments), named("Self"): subject}

        def typed(variant: str, field: Field) -> tuple[str, Type]:
            owner = "::".join(filter(None, [subject.plain, variant, field.name]))
            return field.name, self.written(field.type, declaration.scope, generics, owner)

        resolved = {name: tuple(typed(name, each) for each in fields) for name, fields in variants.items()}
        return Definition(declaration.kind, resolved, declaration.repr, declaration.span.file)

    def _arguments(self, declaration: TypeDeclaration, given: tuple[Type, ...]) -> dict[Type, Type]:
        values: dict[Type, Type] = {}
        for position, (name, default) in enumerate(
            zip(declaration.generics, declaration.defaults, strict=True)
        ):
            if position < len(given):
                values[named(name)] = given[position]
            elif default.isdigit():
                values[named(name)] = Amount(int(default))
            else:
                values[named(name)] = self.written(default, declaration.scope, values) if default else UNKNOWN
        return values

    def number(self, text: str, unnamed: str = "") -> int | None:
        if literal := _LITERAL.fullmatch(text):
            digits = literal[1].replace("_", "")
            return int(digits, 10 if digits.isdigit() else 0) * (-1 if text[0] == "-" else 1)
        value = self._constant(named(unnamed)) if unnamed else None
        return self._constant(named(text)) if value is None and re.fullmatch(r"[\w:]+", text) else value


def is_unresolved(subject: Type) -> bool:
    """An associated type, or another that stands for one that we do not know."""
    return isinstance(subject, Path) and (subject.owner is not None or subject == UNKNOWN)


def _digitless(text: str) -> str:
    """Drops the names that end in digits, such as `f32`, and array lengths."""
    return re.sub(r"[A-Za-z_]\w*", "", _LENGTH.sub("]", text))


def _unwrapped(subject: Type) -> Type | None:
    if subject == named("str"):
        return SliceType(named("u8"))
    if scalar := _inside_scoped_atomic(subject):
        return scalar
    if not isinstance(subject, Path) or not subject.in_core or subject.owner:
        return None
    name, arguments = subject.name, subject.arguments
    if name == "CStr":
        return SliceType(named("u8"))
    if arguments and _WRAPPER.fullmatch(name):
        return arguments[0]
    if arguments and _POINTER_WRAPPER.fullmatch(name):
        return PointerType(arguments[0], mutable=True, raw=True)
    if integer := _INTEGER_WRAPPER.fullmatch(name):
        return named(integer[1].lower())
    if name in ("Alignment", "AlignmentEnum") and "fmt" not in subject.plain:
        return named("usize")
    return named("u8") if name == "c_void" else UNIT if _EMPTY.fullmatch(name) else None


def _inside_scoped_atomic(subject: Type) -> Type | None:
    """The dialects make these types with macros, so the source gives no layout."""
    if (
        not isinstance(subject, Path)
        or subject.owner
        or not (found := _SCOPED_ATOMIC.fullmatch(subject.name))
    ):
        return None
    is_theirs = subject.in_core or subject.segments[0].name in ("cuda_device", "cuda_std")
    return named(found[1].lower()) if is_theirs else None


def _core_definition(subject: Path) -> Definition | None:
    arguments = (*subject.arguments, UNIT)
    if subject.name == "Range":
        return Definition("struct", {"": (("start", arguments[0]), ("end", arguments[0]))})
    if subject.plain == "core::cmp::Ordering":
        return Definition("enum", dict.fromkeys(_COMPARISON_TAGS, ()), ("i8",))
    variants = _CORE_ENUMS.get(subject.name)
    if variants is None or any(field >= len(arguments) for fields in variants.values() for field in fields):
        return None
    return Definition(
        "enum", {name: tuple(("0", arguments[i]) for i in fields) for name, fields in variants.items()}
    )
