"""What a local holds while its function is being lowered. Values are never changed in place."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeGuard

from cuq_lsp.kernel.expr import Const, Expr
from cuq_lsp.kernel.program import Scalar
from cuq_lsp.lower.encoding import Encoding
from cuq_lsp.mir.types import Path, Type

BOOL = Scalar(1)
U32 = Scalar(32)
USIZE = Scalar(64)
ISIZE = Scalar(64, signed=True)
WIDE = Scalar(170, signed=True)  # holds any integer, and any offset among allocations; tags have it too


@dataclass(slots=True, eq=False)
class Int:
    """An integer, a boolean or the bits of a float, known to lie between `low` and `high`."""

    expr: Expr
    kind: Scalar
    low: int
    high: int
    size: int = 1  # nodes in `expr`
    unwrapped: "Int | None" = None  # equal to it modulo 2**bits, and negative where it has wrapped
    sides: "tuple[Int, Int] | None" = None  # of a comparison, a connective or a sum

    @property
    def known(self) -> int | None:
        return self.low if self.low == self.high else None


@dataclass(slots=True, eq=False)
class Record:
    """A struct, tuple, closure, enum or array. A part that is missing has not been initialised.

    An enum has a `TAG`, and a record under the name of each variant that it may be. Nested arrays
    are flat.
    """

    parts: dict[Hashable, "Value"]
    note: object = None  # where an `Ordering` was written, or the slice that a pointer was taken from


@dataclass(slots=True, eq=False)
class Pointer(Record):
    """Has a record for each base that it may point into, and a `METADATA` if it is wide."""

    @staticmethod
    def of(targets: Iterable["Target"], metadata: "Value | None" = None) -> "Pointer":
        parts: dict[Hashable, Value] = {
            base: Record({_GUARD: guard, **dict(enumerate(indices))}) for guard, base, indices in targets
        }
        if metadata is not None:
            parts[METADATA] = metadata
        return Pointer(parts)

    @staticmethod
    def to(base: "Base", *indices: Int) -> "Pointer":
        return Pointer.of([Target(TRUE, base, indices)])

    @property
    def metadata(self) -> "Value | None":
        return self.parts.get(METADATA)

    @property
    def targets(self) -> list["Target"]:
        """Exactly one guard holds."""
        found = []
        for base, record in self.parts.items():
            if isinstance(base, Base) and isinstance(record, Record):
                guard, *indices = (part for part in record.parts.values() if isinstance(part, Int))
                found.append(Target(guard, base, tuple(indices)))
        return found

    def with_metadata(self, metadata: "Value | None") -> "Pointer":
        return self if metadata is self.metadata else Pointer.of(self.targets, metadata).noted(self.note)

    def noted(self, note: object) -> "Pointer":
        return self if note is self.note else Pointer(self.parts, note)


@dataclass(frozen=True, slots=True)
class Function:
    """A function item. As a base of a pointer, also a closure, or the type that a vtable is for."""

    item: Path | Type


@dataclass(frozen=True, slots=True)
class Opaque:
    """Not modelled. As a number it is arbitrary; as a pointer it cannot be followed."""

    what: str


Value = Int | Record | Function | Opaque
Slot = tuple[int, int]  # a frame's number and a local's


@dataclass(frozen=True, slots=True)
class InBuffer:
    """A target's one index is a byte offset."""

    buffer: int
    may_be_null: bool = False
    in_window: bool = False  # the address counts from the start of shared or local memory, so is not generic
    encoding: Encoding | None = None  # if it is on its way into a descriptor, and so no longer an address


@dataclass(frozen=True, slots=True)
class Element:
    length: int


@dataclass(frozen=True, slots=True)
class Private:
    """Part of a local that lives in registers, seen as an array of `unit`.

    A target has an index for each `Element` on the way there, and a last one that counts units.
    """

    slot: Slot
    steps: tuple[int | str | Element, ...]
    unit: Type
    length: int | None  # None if it is a single value


@dataclass(frozen=True, slots=True)
class Nowhere:
    """A target's one index is an address that was made from a number."""

    dangling: bool = True  # it started as null or as an alignment, so it points to no object


Base = InBuffer | Private | Nowhere | Function


class Target(NamedTuple):
    guard: Int
    base: Base
    indices: tuple[Int, ...]


def constant(value: int, kind: Scalar = WIDE) -> Int:
    return Int(Const(value), kind, value, value)


def any_of(kind: Scalar, expr: Expr) -> Int:
    return Int(expr, kind, kind.lowest, kind.highest)


def record(*parts: Value) -> Record:
    return Record(dict(enumerate(parts)))


def enum_value(tag: Value, variants: Mapping[str, Value], note: object = None) -> Record:
    return Record(dict([(TAG, tag), *variants.items()]), note)


def is_undefined(value: Value) -> bool:
    return type(value) is Record and not value.parts and value.note is None


def is_encoded(value: Value) -> TypeGuard[Pointer]:
    return isinstance(value, Pointer) and any(
        isinstance(base, InBuffer) and base.encoding for base in value.parts
    )


def absent_target() -> Record:
    """Stands for a base that a pointer does not point into."""
    return Record({_GUARD: FALSE})


TAG = "#tag"
METADATA = "#metadata"
_GUARD = "#guard"
TRUE = constant(1, BOOL)
FALSE = constant(0, BOOL)
ZERO = constant(0)
UNDEFINED = Record({})  # also every value without a size
