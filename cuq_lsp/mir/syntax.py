"""Typed MIR statements. They hold no source position and no jump target, so equal text is parsed once."""

from dataclasses import dataclass

from cuq_lsp.mir.types import Path, Type


class MirError(Exception):
    """MIR text that cannot be read."""


@dataclass(frozen=True, slots=True)
class Deref:
    pass


@dataclass(frozen=True, slots=True)
class Field:
    index: int
    type: Type


@dataclass(frozen=True, slots=True)
class Downcast:
    variant: str


@dataclass(frozen=True, slots=True)
class Index:
    local: int


@dataclass(frozen=True, slots=True)
class ConstantIndex:
    offset: int  # negative counts from the end


@dataclass(frozen=True, slots=True)
class Subslice:
    start: int
    end: int
    from_end: bool


@dataclass(frozen=True, slots=True)
class Retype:
    """The same place under another name for its type."""

    type: Type


Projection = Deref | Field | Downcast | Index | ConstantIndex | Subslice | Retype


@dataclass(frozen=True, slots=True)
class Place:
    """As an operand, a copy or a move of what it holds."""

    local: int
    projections: tuple[Projection, ...] = ()


@dataclass(frozen=True, slots=True)
class Literal:
    value: int | float
    type: Type


@dataclass(frozen=True, slots=True)
class Text:
    content: bytes
    is_bytes: bool


@dataclass(frozen=True, slots=True)
class NamedConstant:
    """A constant item, a const parameter, or a struct or variant without fields."""

    path: Path


@dataclass(frozen=True, slots=True)
class FunctionItem:
    path: Path


@dataclass(frozen=True, slots=True)
class AllocationAddress:
    allocation: str
    offset: int
    type: Type


@dataclass(frozen=True, slots=True)
class StaticAddress:
    """How the body of a constant refers to a static: by its last name, and without a type."""

    name: str


@dataclass(frozen=True, slots=True)
class StoredConstant:
    """A value that is kept in an allocation or, given a length, a slice that points to one."""

    allocation: str
    length: int | None
    type: Type


@dataclass(frozen=True, slots=True)
class RawConstant:
    """A value given by its bits, or by nothing if it has none."""

    bits: int | None
    type: Type


@dataclass(frozen=True, slots=True)
class Construct:
    """Builds a struct, union, variant or closure; `type` is None for a tuple."""

    type: Type | None
    operands: tuple["Operand", ...]
    names: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class ArrayOf:
    operands: tuple["Operand", ...]


Operand = (
    Place
    | Literal
    | Text
    | NamedConstant
    | FunctionItem
    | AllocationAddress
    | StaticAddress
    | StoredConstant
    | RawConstant
    | Construct
    | ArrayOf
)


@dataclass(frozen=True, slots=True)
class Repeat:
    operand: Operand
    count: Type


@dataclass(frozen=True, slots=True)
class Borrow:
    place: Place


@dataclass(frozen=True, slots=True)
class MakePointer:
    address: Operand
    metadata: Operand


@dataclass(frozen=True, slots=True)
class Cast:
    operand: Operand
    type: Type
    kind: str  # "IntToInt", "Transmute", "Unsize", ...


@dataclass(frozen=True, slots=True)
class Operation:
    name: str  # "Add", "Not", "PtrMetadata", ...
    operands: tuple[Operand, ...]


@dataclass(frozen=True, slots=True)
class Discriminant:
    place: Place


Rvalue = Operand | Repeat | Borrow | MakePointer | Cast | Operation | Discriminant


@dataclass(frozen=True, slots=True)
class Assignment:
    place: Place
    value: Rvalue


@dataclass(frozen=True, slots=True)
class SetDiscriminant:
    place: Place
    variant: int


@dataclass(frozen=True, slots=True)
class CopyElements:
    source: Operand
    destination: Operand
    count: Operand


@dataclass(frozen=True, slots=True)
class Assumption:
    condition: Operand


Statement = Assignment | SetDiscriminant | CopyElements | Assumption


@dataclass(frozen=True, slots=True)
class Jump:
    kind: str  # "goto", "return", "unreachable", "resume", "abort" or "terminate"


@dataclass(frozen=True, slots=True)
class Switch:
    operand: Operand


@dataclass(frozen=True, slots=True)
class Assert:
    condition: Operand
    expected: bool
    message: str


@dataclass(frozen=True, slots=True)
class FunctionCall:
    destination: Place
    callee: Operand
    arguments: tuple[Operand, ...]


@dataclass(frozen=True, slots=True)
class Drop:
    place: Place


@dataclass(frozen=True, slots=True)
class AssemblyOperand:
    input: Operand | None = None
    writes: bool = False
    output: Place | None = None  # None if the result is thrown away
    constant: Operand | None = None  # written into the template


@dataclass(frozen=True, slots=True)
class Assembly:
    template: str
    operands: tuple[AssemblyOperand, ...]
    clobbers_memory: bool = True  # false under `options(nomem)` and `options(readonly)`
    options: frozenset[str] = frozenset()  # as printed: "PURE", "NOMEM", "READONLY"


Terminator = Jump | Switch | Assert | FunctionCall | Drop | Assembly
