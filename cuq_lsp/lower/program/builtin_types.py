"""The types that have no declaration to read: Rust's own, and those of `core` that lowering knows."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from cuq_lsp.kernel.program import Scalar
from cuq_lsp.lower.values.model import BOOL
from cuq_lsp.mir.types import UNIT, Path, PointerType, Segment, SliceType, Type, named

_WIDTHS = (8, 16, 32, 64, 128)
SCALARS = {
    **{f"u{bits}": Scalar(bits) for bits in _WIDTHS},
    **{f"i{bits}": Scalar(bits, signed=True) for bits in _WIDTHS},
    **{f"f{bits}": Scalar(bits, is_float=True) for bits in _WIDTHS[1:]},
    "usize": Scalar(64),
    "isize": Scalar(64, signed=True),
    "char": Scalar(32),
    "bool": BOOL,
}
UNKNOWN = named("_")

# These have the representation of their one argument.
_WRAPPER = re.compile(
    r"(Sync)?UnsafeCell|Cell|MaybeUninit|ManuallyDrop|MaybeDangling|NonZero|Atomic|Align\d+"
    r"|Wrapping|Saturating|Reverse|NeverShortCircuit|AssertUnwindSafe|Pin"
)
_POINTER_WRAPPER = re.compile(r"NonNull|Unique|AtomicPtr")
_INTEGER_WRAPPER = re.compile(r"(?:Atomic|NonZero)?(Bool|[UI](?:\d+|size))(?:Inner|NoHighBit|NotAllOnes)?")
_SCOPED_ATOMIC = re.compile(r"(?:Block|Device|System|(?=AtomicF))Atomic([UIF](?:16|32|64))")
_EMPTY = re.compile(r"PhantomData|PhantomPinned|RangeFull")
_CELL = re.compile(r"Atomic\w*|\w*Cell")
_C_TYPES = {"int": "i32", "uint": "u32", "float": "f32", "double": "f64", "void": "u8", "char": "i8"}

# For each variant, the generic arguments that are its fields.
_ENUMS: dict[str, dict[str, tuple[int, ...]]] = {
    "Option": {"None": (), "Some": (0,)},
    "Result": {"Ok": (0,), "Err": (1,)},
    "ControlFlow": {"Continue": (1,), "Break": (0,)},
    "Bound": {"Included": (0,), "Excluded": (0,), "Unbounded": ()},
    "Ordering": dict.fromkeys(("Relaxed", "Release", "Acquire", "AcqRel", "SeqCst"), ()),
    "FpCategory": dict.fromkeys(("Nan", "Infinite", "Zero", "Subnormal", "Normal"), ()),
}
_COMPARISON = "core::cmp::Ordering"
_COMPARISON_TAGS = {"Less": -1, "Equal": 0, "Greater": 1}

Fields = tuple[tuple[str, Type], ...]


@dataclass(frozen=True)
class Definition:
    kind: str  # "struct", "union" or "enum"
    variants: Mapping[str, Fields]  # a struct or union has one, named ""
    repr: tuple[str, ...] = ()
    file: str = ""


def is_unresolved(subject: Type) -> bool:
    """An associated type, or another that stands for one that we do not know."""
    return isinstance(subject, Path) and (subject.owner is not None or subject == UNKNOWN)


def unwrapped(subject: Type) -> Type | None:
    """The simpler type that is stored in the same way, if there is one."""
    if not isinstance(subject, Path) or subject.owner:
        return None
    name, arguments = subject.name, subject.arguments
    if subject.plain == "str" or (subject.in_core and name == "CStr"):
        return SliceType(named("u8"))
    if not subject.in_core or _SCOPED_ATOMIC.fullmatch(name):
        return _inside_scoped_atomic(subject)
    if arguments and _WRAPPER.fullmatch(name):
        return arguments[0]
    if arguments and _POINTER_WRAPPER.fullmatch(name):
        return PointerType(arguments[0], mutable=True, raw=True)
    if integer := _INTEGER_WRAPPER.fullmatch(name):
        return named(integer[1].lower())
    if name in ("Alignment", "AlignmentEnum") and "fmt" not in subject.plain:
        return named("usize")
    if name.startswith("c_") and name[2:] in _C_TYPES:
        return named(_C_TYPES[name[2:]])
    return UNIT if _EMPTY.fullmatch(name) else None


def is_cell(subject: Path) -> bool:
    return bool((subject.in_core and _CELL.fullmatch(subject.name)) or _inside_scoped_atomic(subject))


def from_core(name: str, arguments: tuple[Type, ...]) -> Path | None:
    """What a bare name in the source means if no crate declares it."""
    path = Path((Segment("core"), Segment(name, arguments)))
    return path if unwrapped(path) is not None or name in ("Option", "Result", "Range") else None


def core_tags(enum: Path) -> dict[str, int] | None:
    if enum.plain == _COMPARISON:
        return _COMPARISON_TAGS
    return {name: tag for tag, name in enumerate(_ENUMS.get(enum.name, ()))} or None


def core_definition(subject: Path) -> Definition | None:
    arguments = (*subject.arguments, UNIT)
    if subject.name == "Range":
        return Definition("struct", {"": (("start", arguments[0]), ("end", arguments[0]))})
    if subject.plain == _COMPARISON:
        return Definition("enum", dict.fromkeys(_COMPARISON_TAGS, ()), ("i8",))
    variants = _ENUMS.get(subject.name)
    if variants is None or any(field >= len(arguments) for fields in variants.values() for field in fields):
        return None
    typed = {name: tuple(("0", arguments[field]) for field in fields) for name, fields in variants.items()}
    return Definition("enum", typed)


def _inside_scoped_atomic(subject: Path) -> Type | None:
    """The dialects make these types with macros, so the source gives no layout."""
    found = _SCOPED_ATOMIC.fullmatch(subject.name)
    is_theirs = subject.in_core or subject.segments[0].name in ("cuda_device", "cuda_std")
    return named(found[1].lower()) if found and is_theirs else None
