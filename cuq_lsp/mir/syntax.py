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
class Text:
    """A string or bytes in a pattern."""

    content: bytes
    type: Type


@dataclass(frozen=True, slots=True)
class NamedConstant:
    """A constant item or a const parameter."""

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
class StoredConstant:
    """A value that is kept in an allocation or, given a length, a slice that points to one."""

    allocation: str
    offset: int
    length: int | None
    type: Type


@dataclass(frozen=True, slots=True)
class RawConstant:
    """A value given by its bits, or by nothing if it has none."""

    bits: int | None
    type: Type


Operand = Place | Text | NamedConstant | FunctionItem | AllocationAddress | StoredConstant | RawConstant


@dataclass(frozen=True, slots=True)
class Construct:
    """Builds a struct, union or variant; `path` is None for a tuple or closure."""

    path: Path | None
    operands: tuple[Operand, ...]
    names: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class ArrayOf:
    operands: tuple[Operand, ...]


@dataclass(frozen=True, slots=True)
class OffsetOf:
    type: Type
    steps: tuple[tuple[int, int], ...]  # the numbers of a variant and of its field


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


Rvalue = (
    Operand | Construct | ArrayOf | OffsetOf | Repeat | Borrow | MakePointer | Cast | Operation | Discriminant
)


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
    options: frozenset[str] = frozenset()  # as printed: "PURE", "NOMEM", "READONLY"


Terminator = Jump | Switch | Assert | FunctionCall | Drop | Assembly
