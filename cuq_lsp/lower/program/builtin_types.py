"""Rust's own types, and those of `core` that lowering sees through."""

import re

from cuq_lsp.kernel.program import Scalar
from cuq_lsp.lower.values.model import BOOL
from cuq_lsp.mir.types import UNIT, UNKNOWN, Path, PointerType, SliceType, Type, named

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
PRIMITIVE_NAMES = frozenset({*SCALARS, "str", "!", "_"})

# These have the representation of their one argument.
_WRAPPER = re.compile(
    r"(Sync)?UnsafeCell|Cell|MaybeUninit|ManuallyDrop|MaybeDangling|NonZero|Atomic|Align\d+"
    r"|Wrapping|Saturating|Reverse|NeverShortCircuit|AssertUnwindSafe|Pin"
)
_POINTER_WRAPPER = re.compile(r"NonNull|Unique|AtomicPtr")
_INTEGER_WRAPPER = re.compile(
    r"(?:Atomic|NonZero)?(Bool|Char|[UI](?:\d+|size))(?:Inner|NoHighBit|NotAllOnes)?"
)
_SCOPED_ATOMIC = re.compile(r"(?:Block|Device|System|(?=AtomicF))Atomic([UIF](?:16|32|64))")
_EMPTY = re.compile(r"PhantomData|PhantomPinned|RangeFull")
_CELL = re.compile(r"Atomic\w*|\w*Cell")

# These are matched on in temporaries, of which debug information says nothing.
_VARIANTS = {
    "core::option::Option": ("None", "Some"),
    "core::result::Result": ("Ok", "Err"),
    "core::ops::ControlFlow": ("Continue", "Break"),
    "core::ops::control_flow::ControlFlow": ("Continue", "Break"),
    **{
        f"core::{module}::Bound": ("Included", "Excluded", "Unbounded")
        for module in ("ops", "ops::range", "collections")
    },
    "core::sync::atomic::Ordering": ("Relaxed", "Release", "Acquire", "AcqRel", "SeqCst"),
}
CORE_TAGS = {
    **{path: {name: tag for tag, name in enumerate(names)} for path, names in _VARIANTS.items()},
    "core::cmp::Ordering": {"Less": -1, "Equal": 0, "Greater": 1},
}


def is_primitive(subject: Type) -> bool:
    return (
        isinstance(subject, Path)
        and len(subject.segments) == 1
        and subject.owner is None
        and subject.name in PRIMITIVE_NAMES
    )


def is_unresolved(subject: Type) -> bool:
    """An associated type, or a generic parameter whose value is not known."""
    if not isinstance(subject, Path) or len(subject.segments) > 1:
        return False
    return subject.owner is not None or subject == UNKNOWN or is_const_parameter(subject)


def is_const_parameter(path: Path) -> bool:
    return "/#" in path.name


def unwrapped(subject: Type) -> Type | None:
    """The simpler type that is stored in the same way, if there is one."""
    if not isinstance(subject, Path) or subject.owner:
        return None
    name, arguments = subject.name, subject.arguments
    if subject.plain == "str" or (subject.in_core and name == "CStr"):
        return SliceType(named("u8"))
    if not subject.in_core:
        return _inside_scoped_atomic(subject)
    if arguments and _WRAPPER.fullmatch(name):
        return arguments[0]
    if arguments and _POINTER_WRAPPER.fullmatch(name):
        return PointerType(arguments[0], mutable=True, raw=True)
    if integer := _INTEGER_WRAPPER.fullmatch(name):
        return named(integer[1].lower())
    if name in ("Alignment", "AlignmentEnum") and "fmt" not in subject.plain:
        return named("usize")
    return UNIT if _EMPTY.fullmatch(name) else None


def is_non_zero(subject: Type) -> bool:
    return isinstance(subject, Path) and subject.in_core and subject.name == "NonZero"


def is_maybe_uninit(subject: Type) -> bool:
    return isinstance(subject, Path) and subject.in_core and subject.name == "MaybeUninit"


def is_cell(subject: Path) -> bool:
    return bool((subject.in_core and _CELL.fullmatch(subject.name)) or _inside_scoped_atomic(subject))


def _inside_scoped_atomic(subject: Path) -> Type | None:
    found = _SCOPED_ATOMIC.fullmatch(subject.name)
    is_theirs = subject.segments[0].name in ("cuda_device", "cuda_std")
    return named(found[1].lower()) if found and is_theirs else None
