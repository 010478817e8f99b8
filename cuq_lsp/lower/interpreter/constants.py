"""The values of literals, constants and the addresses of statics."""

import struct
from collections.abc import Hashable

from cuq_lsp.kernel.floats import to_bits
from cuq_lsp.kernel.origin import BufferOrigin
from cuq_lsp.kernel.program import Buffer, Initially, Space
from cuq_lsp.lower.dialects.tables import static_buffer
from cuq_lsp.lower.errors import Spill, Stopped, Unmodelled
from cuq_lsp.lower.interpreter import casts
from cuq_lsp.lower.interpreter.core_constants import core_constant
from cuq_lsp.lower.interpreter.machine import Frame, Machine, Position
from cuq_lsp.lower.interpreter.records import ORDERING, is_variant, variant
from cuq_lsp.lower.output.graph import Node, Point
from cuq_lsp.lower.program.builtin_types import SCALARS, UNKNOWN
from cuq_lsp.lower.program.items import Instance
from cuq_lsp.lower.values.facts import Facts
from cuq_lsp.lower.values.model import (
    TAG,
    U8,
    UNDEFINED,
    USIZE,
    ZERO,
    Function,
    InBuffer,
    Opaque,
    Pointer,
    Private,
    Record,
    Value,
    constant,
    record,
)
from cuq_lsp.mir import syntax as mir
from cuq_lsp.mir.crate import Allocation, allocations
from cuq_lsp.mir.parser import parse_path
from cuq_lsp.mir.types import Amount, ArrayType, ClosureType, FunctionType, Path, PointerType, Type, named

_BYTE = named("u8")


def evaluate(machine: Machine, operand: mir.Operand) -> Value:
    match operand:
        case mir.Literal(number, subject):
            return _literal(machine, number, subject)
        case mir.Text(content, is_bytes):
            return _bytes(machine, content).with_metadata(None if is_bytes else constant(len(content), USIZE))
        case mir.NamedConstant(path):
            return _written_here(machine, path, named_value(machine, machine.frame.concrete(path)))
        case mir.AllocationAddress(name, offset, subject):
            pointer = _allocation(machine, name, machine.frame.concrete(subject))
            return (
                machine.pointers.advance(pointer, constant(offset), _BYTE)
                if isinstance(pointer, Pointer)
                else pointer
            )
        case mir.StoredConstant(name, length, subject):
            return _stored(machine, name, length, machine.frame.concrete(subject))
        case mir.RawConstant(bits, subject):
            return _raw(machine, bits, machine.frame.concrete(subject))
    raise Unmodelled("a constant of an unfamiliar form")


def named_value(machine: Machine, path: Type) -> Value:
    if isinstance(path, Amount):
        return constant(path.value)
    if not isinstance(path, Path):
        return Opaque(f"the constant `{path}`")
    if is_variant(machine, path):
        return variant(machine, path.parent, path.name)
    if found := core_constant(machine, path) or _declared_literal(machine, path):
        return found[0]
    if _is_unit_struct(machine, path):
        return UNDEFINED
    if instance := _find(machine, path):
        return _value_of(machine, instance)
    found = _expanded_literal(machine, path)
    return found[0] if found else Opaque(f"the constant `{path}`")


def type_of(machine: Machine, written: Path) -> Type:
    path = machine.frame.concrete(written)
    if not isinstance(path, Path):
        return UNKNOWN
    if is_variant(machine, path):
        return path.parent
    if found := core_constant(machine, path) or _declared_literal(machine, path):
        return found[1]
    if _is_unit_struct(machine, path):
        return path
    instance = _find(machine, path)
    if instance:
        return Frame(0, instance, None).type_of(0)
    found = _expanded_literal(machine, path)
    return found[1] if found else UNKNOWN


def static_address(machine: Machine, name: str, pointer: Type) -> Value:
    listed = allocations(machine.frame.instance.body).items()
    fitting = [key for key, each in listed if each.static.rpartition("::")[2] == name]
    return (
        _allocation(machine, fitting[0], pointer) if len(fitting) == 1 else Opaque(f"the address of `{name}`")
    )


def _is_unit_struct(machine: Machine, path: Path) -> bool:
    declaration = machine.types.source.declaration(path)
    empty = declaration is not None and declaration.kind == "struct" and not declaration.fields
    return empty or machine.types.is_wrapper(path)  # such as `PhantomData`


def _declared_literal(machine: Machine, path: Path) -> tuple[Value, Type] | None:
    """A dependency's constant that its source gives as a number, which spares printing its MIR."""
    compiled, owner = machine.program.compiled, path.owner
    if not (compiled.foreign_files and (isinstance(owner, Path) or len(path.segments) > 1)):
        return None
    if path.in_core or machine.program.items.has_local(path.name):
        return None
    written = f"{owner.plain}::{path.name}" if isinstance(owner, Path) else path.plain
    declaration = compiled.index.value(written)
    if declaration is None or declaration.kind != "const" or not declaration.value.isdigit():
        return None
    kind, parent = SCALARS.get(declaration.type), named(written).parent
    belongs = (
        declaration.owner == parent.name if declaration.owner else owner is None and parent.name.islower()
    )
    from_crate = parent.segments[0].name.replace("_", "-") in declaration.span.file.replace("_", "-")
    if kind is None or kind.is_float or not (belongs and from_crate):
        return None
    return constant(int(declaration.value), kind), named(declaration.type)


def _expanded_literal(machine: Machine, path: Path) -> tuple[Value, Type] | None:
    """MIR cannot tell apart the impls that one macro writes, but the expanded source can."""
    owner, trait = path.owner, path.trait
    if not isinstance(owner, Path) or not trait or trait.in_core or owner.arguments or trait.arguments:
        return None
    found = machine.types.source.associated_number(owner, trait, path.name)
    kind = SCALARS.get(found[1]) if found else None
    return (constant(found[0], kind), named(found[1])) if found and kind and not kind.is_float else None


def _find(machine: Machine, path: Path) -> Instance | None:
    return machine.program.items.find(path, within=machine.position.frame.instance.crate)


def _literal(machine: Machine, number: int | float, subject: Type) -> Value:
    kind = machine.types.scalar(subject)
    if kind is None or (kind.is_float and kind.bits > 64):
        return Opaque(f"a constant of type `{subject}`")
    if kind.is_float and kind.bits == 16:
        return constant(int.from_bytes(struct.pack("<e", number), "little"), kind)
    return constant(to_bits(number, kind.bits) if isinstance(number, float) else number, kind)


def _raw(machine: Machine, bits: int | None, subject: Type) -> Value:
    if bits is not None:
        return casts.transmute(machine, constant(bits), UNKNOWN, subject)
    if isinstance(subject, FunctionType) and subject.item:
        return Function(subject.item)
    return Record({}, subject) if isinstance(subject, ClosureType) else UNDEFINED


def _written_here(machine: Machine, path: Path, value: Value) -> Value:
    """An `Ordering` that comes from a constant is blamed where the constant is used."""
    line = machine.position.line
    if not (isinstance(value, Record) and TAG in value.parts and line):
        return value
    notes = line.constants()
    uses = [span for span, kind, text in notes if kind.endswith(ORDERING.plain[4:]) and path.name in text]
    return Record(value.parts, uses[0] or line.span) if uses else value


def _value_of(machine: Machine, instance: Instance) -> Value:
    key = (instance.body, *instance.generics.items())
    if key not in machine.constants:
        machine.constants[key] = Opaque(f"the constant `{instance.body.name}`")
        machine.constants[key] = _run(machine, instance, key) or machine.constants[key]
    return machine.constants[key]


def _run(machine: Machine, instance: Instance, key: Hashable) -> Value | None:
    """Evaluates apart from the kernel. The locals that remain are what the result may point to."""
    out = machine.out
    saved = out.point, out.position, machine.frames, machine.evaluating_constant
    out.point = start = Point(Node(), {}, Facts())
    out.position = Position(Frame(machine.number(key), instance, None), 0, None)
    machine.frames, machine.evaluating_constant = [machine.position.frame], True
    try:
        if instance.body.value is not None:
            return evaluate(machine, instance.body.value) if not _is_aggregate(instance.body.value) else None
        outcomes = machine.enter(machine, instance, ())
        if len(outcomes) != 1 or start.node.code or start.node.end:
            return None
        machine.storage.constants.update(start.slots)
        return outcomes[0][1]
    except (Unmodelled, Stopped, Spill, mir.MirError):
        return None
    finally:
        out.point, out.position, machine.frames, machine.evaluating_constant = saved


def _is_aggregate(operand: mir.Operand) -> bool:
    return isinstance(operand, mir.Construct | mir.ArrayOf)


def _bytes(machine: Machine, content: bytes) -> Pointer:
    slot = (machine.number(content), 0)
    if slot not in machine.storage.constants:
        machine.storage.constants[slot] = record(*(constant(byte, U8) for byte in content))
    return Pointer.to(Private(slot, (), _BYTE, len(content)), ZERO)


def _stored(machine: Machine, name: str, length: int | None, subject: Type) -> Value:
    allocation = allocations(machine.frame.instance.body).get(name)
    if allocation is None or allocation.content is None:
        return Opaque("constant data")
    if length is None:
        whole = machine.layouts.size(subject) == allocation.size
        return _content(machine, allocation, subject) if whole else Opaque("constant data")
    if length != len(allocation.content):
        return Opaque("constant data")
    return _bytes(machine, allocation.content).with_metadata(constant(length, USIZE))


def _allocation(machine: Machine, name: str, pointer: Type) -> Value:
    allocation = allocations(machine.frame.instance.body).get(name)
    pointer = machine.types.plain(pointer)
    if allocation is None or not isinstance(pointer, PointerType):
        return Opaque("the address of a constant")
    subject = pointer.target
    if allocation.static:
        buffer, origin = _static(machine, allocation, subject)
        if buffer.space is not Space.GLOBAL or pointer.raw or machine.types.may_have_cell(subject):
            key = "dynamic" if buffer == Buffer(Space.SHARED) else _static_key(machine, origin.name, name)
            count = len(machine.out.buffers)
            index = machine.out.buffer(key, buffer, origin)
            if allocation.content is None or allocation.size is None:  # it may hold a pointer
                machine.lessons.pointers.distrusted.add(origin.name)
            if index == count and buffer.space is Space.GLOBAL and not pointer.raw:
                machine.out.initially += _initial_flags(machine, index, allocation, subject)
            return Pointer.to(InBuffer(index), ZERO)
    slot = (machine.number((allocation, subject)), 0)
    if slot not in machine.storage.constants:
        machine.storage.constants[slot] = _content(machine, allocation, subject)
    return Pointer.to(Private(slot, (), *machine.types.flat(subject)), ZERO)


def _initial_flags(machine: Machine, buffer: int, allocation: Allocation, subject: Type) -> list[Initially]:
    """A lock or counter is otherwise taken to start at 0, which would be wrong for these."""
    content, kind = allocation.content, machine.types.scalar(subject)
    if not content or not any(content) or kind is None:
        return []
    return [Initially(buffer, 0, len(content), int.from_bytes(content, "little"))]


def _static_key(machine: Machine, name: str, allocation: str) -> Hashable:
    """Two statics may print one path, and one static has another number in each crate's MIR."""
    seen = machine.statics.setdefault((machine.frame.instance.crate, name), [])
    seen += [] if allocation in seen else [allocation]
    return name, seen.index(allocation)


def _static(machine: Machine, allocation: Allocation, subject: Type) -> tuple[Buffer, BufferOrigin]:
    path = parse_path(allocation.static)
    declaration = machine.program.compiled.index.value(path.plain)
    buffer, seen_as = static_buffer(machine, path, subject, allocation.size or 0) or (None, subject)
    buffer = buffer or Buffer(Space.GLOBAL, allocation.size or None)
    indexed = buffer.size is None
    shape = machine.layouts.shape(machine.types.flat(seen_as)[0] if indexed else seen_as)
    return buffer, BufferOrigin(path.name, shape, indexed, declaration.span if declaration else None)


def _content(machine: Machine, allocation: Allocation, subject: Type) -> Value:
    """Of data that never changes."""
    instance = _find(machine, parse_path(allocation.static)) if allocation.static else None
    value = _value_of(machine, instance) if instance else Opaque("constant data")
    if (
        isinstance(value, Opaque)
        and allocation.content is not None
        and len(allocation.content) == allocation.size
    ):
        data = record(*(constant(byte, U8) for byte in allocation.content))
        return casts.transmute(machine, data, ArrayType(_BYTE, Amount(len(allocation.content))), subject)
    return value
