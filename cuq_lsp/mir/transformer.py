"""Builds typed MIR from the rules of `mir.lark`, each method from the rule of its name."""

import re
from typing import Any

from lark import Token, Transformer, v_args

from cuq_lsp.mir import syntax as mir
from cuq_lsp.mir import types
from cuq_lsp.mir.syntax import Operand, Place, Projection
from cuq_lsp.mir.types import Path, Segment, Type

_OPERATION = re.compile(
    r"(Add|Sub|Mul)(WithOverflow|Unchecked)?|(Shl|Shr)(Unchecked)?|Div|Rem|Bit(And|Or|Xor)"
    r"|Eq|Ne|Lt|Le|Gt|Ge|Cmp|Offset|Not|Neg|PtrMetadata|UbChecks|ContractChecks|OverflowChecks"
)
_HEX = re.compile(r"0x([0-9a-f]+)")
_SIGNED = re.compile(r"i(\d+|size)")
_Fields = tuple[tuple[str, ...], tuple[Operand, ...]]


@v_args(inline=True)
class _Types(Transformer[Token, Any]):
    def path(self, *parts: Any) -> Path:
        owner, trait = parts[0] if isinstance(parts[0], list) else (None, None)
        segments: list[Segment] = []
        for part in parts[owner is not None :]:
            if isinstance(part, str):
                segments.append(Segment(str(part).removeprefix("r#")))
            elif segments:
                segments[-1] = Segment(segments[-1].name, segments[-1].arguments + part)
        if not segments:
            raise ValueError("a path needs a name")
        if owner is None and len(segments) > 1 and segments[0].name == "std":
            segments[0] = Segment("core")
        return Path(tuple(segments), owner, trait)

    def qualifier(self, owner: Type, trait: Path | None) -> list[Type | None]:
        return [owner, trait]

    def arguments(self, *arguments: Type) -> tuple[Type, ...]:
        return arguments

    bounds = arguments

    def call_bound(self, trait: Path, *signature: Type) -> Path:
        return types.named(trait.plain, *signature)

    def reference(self, mutable: Token | None, target: Type) -> Type:
        return types.PointerType(target, mutable is not None, raw=False)

    def raw_pointer(self, *parts: Any) -> Type:
        return types.PointerType(parts[-1], len(parts) > 1, raw=True)

    def slice_type(self, element: Type) -> Type:
        return types.SliceType(element)

    def array_type(self, element: Type, length: Type) -> Type:
        return types.ArrayType(element, length)

    def tuple_type(self, *elements: Type) -> Type:
        if len(elements) == 1 and isinstance(elements[0], types.BoundType) and elements[0].dynamic:
            return elements[0]
        return types.TupleType(elements)

    def never(self) -> Type:
        return types.NEVER

    def closure_type(self, path: Path) -> Type:
        return types.ClosureType(path)

    def function_type(self, *parts: Any) -> Type:
        *parameters, result, item = parts
        if item is None and isinstance(result, types.FunctionType):
            item = result.item  # the braces that end `fn() -> fn() {f}` belong to the whole
        if item is not None:
            return types.FunctionType(item)
        return types.FunctionType(None, (result or types.UNIT, *parameters))

    def dyn_type(self, bounds: tuple[Type, ...]) -> Type:
        return types.BoundType(True, bounds)

    def impl_type(self, bounds: tuple[Type, ...], subject: Type | None) -> Type:
        return types.BoundType(False, bounds, subject)

    def amount(self, leaves: Token, kind: Type) -> Type:
        """A variant without fields is given by its position."""
        found = _HEX.findall(leaves)
        if len(found) != 1:
            return types.UNKNOWN
        value = int.from_bytes(bytes.fromhex(found[0]), signed=bool(_SIGNED.fullmatch(str(kind))))
        return types.Amount(bool(value) if str(kind) == "bool" else value)

    def written_amount(self, text: Token) -> Type:
        return types.Amount(int(text))

    def unevaluated(self, _text: Token) -> Type:
        return types.UNKNOWN

    def first(self, only: Any) -> Any:
        return only


@v_args(inline=True)
class _Operands(_Types):
    def local(self, name: Token) -> Place:
        return Place(int(name[1:]))

    def deref(self, place: Place) -> Place:
        return _project(place, mir.Deref())

    def field(self, place: Place, index: Token, field_type: Type) -> Place:
        return _project(place, mir.Field(int(index), field_type))

    def downcast(self, place: Place, variant: Token) -> Place:
        return _project(place, mir.Downcast(str(variant)))

    def retype(self, place: Place, new: Type) -> Place:
        return _project(place, mir.Retype(new))

    def index(self, place: Place, local: Token) -> Place:
        return _project(place, mir.Index(int(local[1:])))

    def constant_index(self, place: Place, offset: Token, _least_length: Token) -> Place:
        return _project(place, mir.ConstantIndex(int(offset)))

    def subslice(self, place: Place, start: Token | None, end: Token | None) -> Place:
        return _project(place, mir.Subslice(int(start or 0), -int(end or 0), from_end=True))

    def array_subslice(self, place: Place, start: Token, end: Token) -> Place:
        return _project(place, mir.Subslice(int(start), int(end), from_end=False))

    def scalar(self, text: Token, kind: Type) -> Operand:
        return mir.RawConstant(int(_HEX.findall(text)[0], 16), kind)

    def leaves(self, text: Token, kind: Type) -> Operand:
        found = _HEX.findall(text)
        if not isinstance(kind, types.PointerType) or any(len(leaf) != 2 for leaf in found):
            raise ValueError("a pattern that is not text")
        return mir.Text(bytes.fromhex("".join(found)), kind)

    def named_constant(self, path: Path) -> Operand:
        return mir.NamedConstant(path)

    def function_item(self, path: Path) -> Operand:
        return mir.FunctionItem(path)

    def allocation(self, text: Token, pointer: Type) -> Operand:
        name, _, offset = text.removeprefix("Scalar(")[:-2].removesuffix("<imm>").partition("+")
        return mir.AllocationAddress(name, int(offset or "0", 16), pointer)

    def stored_constant(self, text: Token, value_type: Type) -> Operand:
        allocation, number = "".join(re.findall(r"alloc\d+", text)), int(re.findall(r"\d+", text)[-1])
        if text.startswith("Slice"):
            return mir.StoredConstant(allocation, 0, number, value_type)
        return mir.StoredConstant(allocation, number, None, value_type)

    def zero_sized(self, value_type: Type) -> Operand:
        return mir.RawConstant(None, value_type)

    def operands(self, *operands: Operand) -> tuple[Operand, ...]:
        return operands

    def fields(self, *parts: Any) -> _Fields:
        return tuple(str(name).removeprefix("r#") for name in parts[::2]), parts[1::2]


@v_args(inline=True)
class ToSyntax(_Operands):
    def array(self, operands: tuple[Operand, ...]) -> mir.Rvalue:
        return mir.ArrayOf(operands)

    def unit_construct(self, path: Path) -> mir.Rvalue:
        return mir.Construct(path, ())

    def construct(self, path: Path, fields: _Fields) -> mir.Rvalue:
        return mir.Construct(path, fields[1], fields[0])

    def closure(self, _path: Path, fields: _Fields | None) -> mir.Rvalue:
        return mir.Construct(None, fields[1] if fields else ())

    def tuple_value(self, operands: tuple[Operand, ...]) -> mir.Rvalue:
        return mir.Construct(None, operands)

    def size_property(self, name: Token, subject: Type) -> mir.Rvalue:
        """Newer compilers print these two operators as constants."""
        constant = Segment("SIZE" if name.startswith("Size") else "ALIGN")
        return mir.NamedConstant(Path((constant,), subject, types.named("core::mem::SizedTypeProperties")))

    def offset_of(self, subject: Type, steps: Token) -> mir.Rvalue:
        numbers = [*map(int, re.findall(r"\d+", steps))]
        return mir.OffsetOf(subject, tuple(zip(numbers[::2], numbers[1::2], strict=True)))

    def application(self, path: Path, operands: tuple[Operand, ...]) -> mir.Rvalue:
        """An operator and a tuple struct are printed alike; the type assigned to tells them apart."""
        if len(path.segments) == 1 and not path.arguments and _OPERATION.fullmatch(path.name):
            return mir.Operation(path.name, operands)
        return mir.Construct(path, operands)

    def borrow(self, place: Place) -> mir.Rvalue:
        return mir.Borrow(place)

    def cast(self, operand: Operand, target: Type, kind: Token) -> mir.Rvalue:
        return mir.Cast(operand, target, re.findall(r"\w+", kind.replace("PointerCoercion", ""))[0])

    def discriminant(self, place: Place) -> mir.Rvalue:
        return mir.Discriminant(place)

    def repeat(self, operand: Operand, count: Type) -> mir.Rvalue:
        return mir.Repeat(operand, count)

    def make_pointer(self, _target: Type, address: Operand, metadata: Operand) -> mir.Rvalue:
        return mir.MakePointer(address, metadata)

    def assignment(self, place: Place, value: mir.Rvalue) -> mir.Statement:
        return mir.Assignment(place, value)

    def set_discriminant(self, place: Place, variant: Token) -> mir.Statement:
        return mir.SetDiscriminant(place, int(variant))

    def assumption(self, condition: Operand) -> mir.Statement:
        return mir.Assumption(condition)

    def copy_elements(self, *parts: Any) -> mir.Statement:
        given = dict(zip(map(str, parts[::2]), parts[1::2], strict=True))
        if given.keys() != {"src", "dst", "count"}:
            raise ValueError("unknown operands")
        return mir.CopyElements(given["src"], given["dst"], given["count"])

    def jump(self, text: Token) -> mir.Terminator:
        return mir.Jump(text.partition("(")[0])

    def switch(self, operand: Operand) -> mir.Terminator:
        return mir.Switch(operand)

    def assertion(
        self, negated: Token | None, condition: Operand, message: Token, *_: Operand
    ) -> mir.Terminator:
        return mir.Assert(condition, negated is None, message[1:-1])

    def drop(self, place: Place) -> mir.Terminator:
        return mir.Drop(place)

    def call(self, destination: Place, callee: Operand, arguments: tuple[Operand, ...]) -> mir.Terminator:
        return mir.FunctionCall(destination, callee, arguments)

    def assembly(self, template: Token, *rest: Any) -> mir.Terminator:
        *operands, options = rest
        return mir.Assembly(template[1:-1], tuple(operands), frozenset(re.findall("[A-Z_]+", options)))

    def assembly_input(self, _register: Token, operand: Operand) -> mir.AssemblyOperand:
        return mir.AssemblyOperand(input=operand)

    def assembly_output(self, _register: Token, place: Place | None) -> mir.AssemblyOperand:
        return mir.AssemblyOperand(writes=True, output=place)

    def assembly_both(self, _register: Token, operand: Operand, place: Place | None) -> mir.AssemblyOperand:
        return mir.AssemblyOperand(operand, True, place)

    def assembly_constant(self, operand: Operand) -> mir.AssemblyOperand:
        return mir.AssemblyOperand(constant=operand)

    def nothing(self) -> None:
        return None


def _project(place: Place, projection: Projection) -> Place:
    return Place(place.local, (*place.projections, projection))
