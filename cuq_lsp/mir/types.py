"""Rust types and paths as MIR prints them, without lifetimes and with `std` spelled `core`."""

from collections.abc import Callable
from dataclasses import dataclass, field

LOCAL = "crate"  # what paths into the crate being checked start with, once they are qualified


@dataclass(frozen=True, slots=True)
class Segment:
    name: str  # also `{closure#0}`, `promoted[0]` or `<impl at FILE:SPAN>`
    arguments: tuple["Type", ...] = ()

    def __str__(self) -> str:
        return f"{self.name}<{_listed(self.arguments)}>" if self.arguments else self.name


@dataclass(frozen=True, slots=True)
class Path:
    """Names a type, function or constant. `<Owner as Trait>::name` has one segment."""

    segments: tuple[Segment, ...]
    owner: "Type | None" = None
    trait: "Path | None" = None
    identity: str = ""  # rustc's own key for the type or function, where that has been found
    _hash: int = field(init=False, repr=False, compare=False)  # iterator types are deep

    def __post_init__(self) -> None:
        object.__setattr__(self, "_hash", hash(self.identity or (self.segments, self.owner, self.trait)))

    def __hash__(self) -> int:
        return self._hash

    @property
    def name(self) -> str:
        return self.segments[-1].name

    @property
    def arguments(self) -> tuple["Type", ...]:
        return self.segments[-1].arguments

    @property
    def plain(self) -> str:
        """Without the owner and without generic arguments."""
        return "::".join([segment.name for segment in self.segments])

    @property
    def in_core(self) -> bool:
        return self.segments[0].name == "core" and len(self.segments) > 1

    @property
    def parent(self) -> "Path":
        return Path(self.segments[:-1], self.owner, self.trait)

    def __str__(self) -> str:
        owner = f"<{self.owner} as {self.trait}>" if self.trait else f"<{self.owner}>"
        text = "::".join([owner] * (self.owner is not None) + [*map(str, self.segments)])
        return text.removeprefix(f"{LOCAL}::")


@dataclass(frozen=True, slots=True)
class PointerType:
    target: "Type"
    mutable: bool
    raw: bool

    def __str__(self) -> str:
        return ("&", "&mut ", "*const ", "*mut ")[2 * self.raw + self.mutable] + str(self.target)


@dataclass(frozen=True, slots=True)
class ArrayType:
    element: "Type"
    length: "Type"  # an `Amount`, or the path of a constant

    def __str__(self) -> str:
        return f"[{self.element}; {self.length}]"


@dataclass(frozen=True, slots=True)
class SliceType:
    element: "Type"

    def __str__(self) -> str:
        return f"[{self.element}]"


@dataclass(frozen=True, slots=True)
class TupleType:
    elements: tuple["Type", ...] = ()

    def __str__(self) -> str:
        return f"({_listed(self.elements)})"


@dataclass(frozen=True, slots=True)
class FunctionType:
    item: Path | None  # None for a function pointer
    signature: tuple["Type", ...] = ()  # of a pointer: the result, then the parameters

    def __str__(self) -> str:
        return f"fn {self.item}" if self.item else "fn"


@dataclass(frozen=True, slots=True)
class ClosureType:
    path: Path  # with the generic arguments of the function around it

    def __str__(self) -> str:
        return "{closure}"


@dataclass(frozen=True, slots=True)
class BoundType:
    """`dyn Trait` or `impl Trait`; also the `<impl u32>` and `<impl Trait for Type>` of a path."""

    dynamic: bool
    bounds: tuple["Type", ...]
    subject: "Type | None" = None

    def __str__(self) -> str:
        return ("dyn " if self.dynamic else "impl ") + " + ".join(map(str, self.bounds))


@dataclass(frozen=True, slots=True)
class Amount:
    """The value of a const parameter or an array length. A character is a number, and so is a variant."""

    value: int

    def __str__(self) -> str:
        return str(self.value)


Type = (
    Path | PointerType | ArrayType | SliceType | TupleType | FunctionType | ClosureType | BoundType | Amount
)


def named(text: str, *arguments: Type) -> Path:
    *front, last = text.split("::")
    return Path((*map(Segment, front), Segment(last, arguments)))


UNIT = TupleType()
NEVER = named("!")
UNKNOWN = named("_")


def map_components(subject: Type, change: Callable[[Type], Type]) -> Type:
    """The same form around changed parts."""
    match subject:
        case Path():
            return map_arguments(subject, change)
        case PointerType(target, mutable, raw):
            return PointerType(change(target), mutable, raw)
        case ArrayType(element, length):
            return ArrayType(change(element), change(length))
        case SliceType(element):
            return SliceType(change(element))
        case TupleType(elements):
            return TupleType(tuple(map(change, elements)))
        case FunctionType(item, signature):
            return FunctionType(item and _as_path(change(item)), tuple(map(change, signature)))
        case ClosureType(path):
            return ClosureType(_as_path(change(path)))
        case BoundType(dynamic, bounds, implementor):
            return BoundType(dynamic, tuple(map(change, bounds)), implementor and change(implementor))
    return subject


def map_arguments(path: Path, change: Callable[[Type], Type]) -> Path:
    if path.identity:
        return path
    segments = tuple(Segment(each.name, tuple(map(change, each.arguments))) for each in path.segments)
    return Path(segments, path.owner and change(path.owner), path.trait and _as_path(change(path.trait)))


def components(subject: Type) -> tuple[Type, ...]:
    """The types written directly within a type."""
    match subject:
        case Path(segments, owner):
            inner = tuple(argument for segment in segments for argument in segment.arguments)
            return inner if owner is None else (owner, *inner)
        case PointerType(target) | SliceType(target):
            return (target,)
        case ArrayType(element, length):
            return element, length
        case TupleType(elements):
            return elements
    return ()


def _as_path(subject: Type) -> Path:
    """A function may be named like a type parameter, and is then not known."""
    return subject if isinstance(subject, Path) else UNKNOWN


def _listed(types: tuple[Type, ...]) -> str:
    return ", ".join(map(str, types))
