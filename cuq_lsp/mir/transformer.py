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
_NUMBER = re.compile(r"(.*?)_?([iuf](?:\d+|size))?")
_ESCAPE = re.compile(rb"\\(?:x(..)|u\{(\w+)\}|(.))")
_ESCAPED = {b"n": b"\n", b"r": b"\r", b"t": b"\t", b"0": b"\0"}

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
        return types.FunctionType(parts[-1])

    def dyn_type(self, bounds: tuple[Type, ...]) -> Type:
        return types.BoundType(True, bounds)

    def impl_type(self, bounds: tuple[Type, ...], subject: Type | None) -> Type:
        return types.BoundType(False, bounds, subject)

    def amount(self, text: Token) -> Type:
        return types.Amount(int(_split_number(text)[0]))

    def unevaluated(self, _text: Token) -> Type:
        return types.named("_")

    def boolean_amount(self, text: Token) -> Type:
        return types.Amount(int(text == "true"))

    def character_amount(self, text: Token) -> Type:
        return types.Amount(_character(text))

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

    def number(self, text: Token) -> Operand:
        digits, suffix = _split_number(text)
        return mir.Literal(float(digits) if suffix[0] == "f" else int(digits), types.named(suffix))

    def boolean(self, text: Token) -> Operand:
        return mir.Literal(int(text == "true"), types.named("bool"))

    def character(self, text: Token) -> Operand:
        return mir.Literal(_character(text), types.named("char"))

    def text(self, text: Token) -> Operand:
        return mir.Text(_unescape(text.removeprefix("b")[1:-1]), text[0] == "b")

    def named_constant(self, path: Path) -> Operand:
        return mir.NamedConstant(path)

    def function_item(self, path: Path) -> Operand:
        return mir.FunctionItem(path)

    def allocation(self, text: Token, pointer: Type) -> Operand:
        name, _, offset = text.removesuffix("<imm>").partition("+")
        return mir.AllocationAddress(name, int(offset or "0", 16), pointer)

    def raw_constant(self, digits: Token, value_type: Type) -> Operand:
        return mir.RawConstant(int(digits, 16), value_type)

    def static_address(self, text: Token) -> Operand:
        return mir.StaticAddress(text.rpartition("::")[2].rstrip(")>"))

    def stored_constant(self, text: Token, value_type: Type) -> Operand:
        allocation, number = re.findall(r"alloc\d+|\d+", text)[:2]
        return mir.StoredConstant(allocation, int(number) if text.startswith("Slice") else None, value_type)

    def zero_sized(self, value_type: Type) -> Operand:
        return mir.RawConstant(None, value_type)

    def operands(self, *operands: Operand) -> tuple[Operand, ...]:
        return operands

    def fields(self, *parts: Any) -> _Fields:
        return tuple(str(name).removeprefix("r#") for name in parts[::2]), parts[1::2]

    def array(self, operands: tuple[Operand, ...]) -> Operand:
        return mir.ArrayOf(operands)

    def unit_construct(self, path: Path) -> Operand:
        return mir.Construct(path, ())

    def constant_application(self, path: Path, operands: tuple[Operand, ...]) -> Operand:
        return mir.Construct(path, operands)

    def construct(self, path: Path, fields: _Fields) -> Operand:
        return mir.Construct(path, fields[1], fields[0])

    def closure(self, closure: Type, fields: _Fields | None) -> Operand:
        return mir.Construct(closure, fields[1] if fields else ())

    def tuple_value(self, operands: tuple[Operand, ...]) -> Operand:
        return mir.Construct(None, operands)


@v_args(inline=True)
class ToSyntax(_Operands):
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
        clobbers_memory = "NOMEM" not in options and "READONLY" not in options
        return mir.Assembly(
            template[1:-1], tuple(operands), clobbers_memory, frozenset(re.findall("[A-Z_]+", options))
        )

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


def _split_number(text: str) -> tuple[str, str]:
    match = _NUMBER.fullmatch(text)
    assert match
    return match[1], match[2] or ""


def _character(quoted: str) -> int:
    return ord(_unescape(quoted[1:-1]).decode())


def _unescape(text: str) -> bytes:
    def meaning(escape: re.Match[bytes]) -> bytes:
        if escape[1]:
            return bytes([int(escape[1], 16)])
        return chr(int(escape[2], 16)).encode() if escape[2] else _ESCAPED.get(escape[3], escape[3])

    return _ESCAPE.sub(meaning, text.encode())
