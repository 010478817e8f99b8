"""The values of literals and constants."""

from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import partial

from cuq_lsp.ir.symbols import type_of_negative
from cuq_lsp.kernel.program import Scalar
from cuq_lsp.lower.errors import Spill, Stopped, Unmodelled
from cuq_lsp.lower.interpreter.machine import Frame, Machine, Position
from cuq_lsp.lower.interpreter.records import ORDERING
from cuq_lsp.lower.interpreter.statics import static_address, static_path
from cuq_lsp.lower.output.graph import Node, OpenPath
from cuq_lsp.lower.program.builtin_types import SCALARS, is_const_parameter
from cuq_lsp.lower.program.instance import Instance
from cuq_lsp.lower.storage.representation import Decoder, as_kind, pointer_reader
from cuq_lsp.lower.values.model import (
    ISIZE,
    TAG,
    UNDEFINED,
    USIZE,
    ZERO,
    Function,
    Opaque,
    Pointer,
    Private,
    Record,
    Value,
    constant,
)
from cuq_lsp.lower.values.path_ranges import PathRanges
from cuq_lsp.mir import syntax as mir
from cuq_lsp.mir.crate import Allocation, allocations
from cuq_lsp.mir.types import (
    LOCAL,
    UNKNOWN,
    Amount,
    ArrayType,
    FunctionType,
    Path,
    PointerType,
    SliceType,
    Type,
    named,
)
from cuq_lsp.rust.probes import ITEMS, REFERENT

_MOST_ELEMENTS = 1 << 16
_BYTE = named("u8")
_UNKNOWN_DATA = Opaque("constant data")


def evaluate(machine: Machine, operand: mir.Operand) -> Value:
    instance = machine.position.frame.instance
    match operand:
        case mir.RawConstant(bits, subject):
            return _raw(machine, bits, instance.concrete(subject))
        case mir.Text(content, subject):
            return _pointer_to(machine, content, machine.types.pointee(instance.concrete(subject)))
        case mir.NamedConstant(path):
            return _written_here(machine, path, named_constant(machine, path)[0])
        case mir.AllocationAddress(name, offset, subject):
            return _address(machine, name, offset, machine.types.plain(instance.concrete(subject)))
        case mir.StoredConstant():
            return _stored(machine, operand, instance.concrete(operand.type))
    raise Unmodelled("a constant of an unfamiliar form")


def named_constant(machine: Machine, written: Path) -> tuple[Value, Type]:
    """Its value and its type."""
    user = machine.position.frame.instance
    if is_const_parameter(written):
        return _const_argument(user, user.concrete(written))
    path, line = user.qualified(written), machine.position.line
    key = path, user, None if path.name.isidentifier() else line
    if key not in machine.constants:
        # rustc is asked first about a library's constant, since that is quicker than printing the library.
        ways = (_run_own_mir, _probe) if path.segments[0].name == LOCAL else (_probe, _run_own_mir)
        found = (way(machine, path) for way in (_size_property, *ways, _probe_reference))
        machine.constants[key] = next(filter(None, found), (Opaque(f"the constant `{path}`"), UNKNOWN))
    return machine.constants[key]


def _const_argument(user: Instance, given: Type) -> tuple[Value, Type]:
    """MIR does not show its type. The bits of a negative one depend on that, so the symbol is asked."""
    if isinstance(given, Amount):
        value = int(given.value)
        if value >= 0:
            return constant(value), UNKNOWN
        if user.function and (name := type_of_negative(user.function.symbol, value)):
            return constant(value, SCALARS[name]), named(name)
    return Opaque("a const parameter"), UNKNOWN


def _size_property(machine: Machine, path: Path) -> tuple[Value, Type] | None:
    if not (path.owner and path.trait and path.trait.plain == "core::mem::SizedTypeProperties"):
        return None
    with suppress(Unmodelled):
        layout = machine.types.layout(path.owner, insist=False)
        most = ISIZE.highest // layout.size if layout.size else USIZE.highest
        values = {
            "SIZE": layout.size,
            "ALIGN": layout.align,
            "ALIGNMENT": layout.align,
            "MAX_SLICE_LEN": most,
        }
        if path.name == "IS_ZST":
            return constant(int(layout.size == 0), SCALARS["bool"]), named("bool")
        if path.name in values:
            return constant(values[path.name], USIZE), named("usize")
    return None


def _probe(machine: Machine, path: Path) -> tuple[Value, Type] | None:
    answer = machine.program.probes.constant(path, machine.position.frame.instance)
    return answer and (_decoded(machine, *answer), answer[1])


def _probe_reference(machine: Machine, path: Path) -> tuple[Value, Type] | None:
    """rustc shows no bytes for a pointer, but does for what a shared reference leads to."""
    ask = partial(machine.program.probes.constant, path, machine.position.frame.instance)
    found, length = ask(REFERENT), None
    target = found[1] if found else UNKNOWN
    if found is None and (found := ask(ITEMS)) and isinstance(array := found[1], ArrayType):
        target, length = SliceType(array.element), constant(machine.types.amount(array.length), USIZE)
    reference = PointerType(target, mutable=False, raw=False)
    return found and (_pointer_to(machine, *found).with_metadata(length), reference)


def _run_own_mir(machine: Machine, path: Path) -> tuple[Value, Type] | None:
    position = machine.position
    notes = position.line.constants() if position.line else []
    span = next(
        (span for span, _, text in notes if path.name in text), position.line.span if position.line else None
    )
    instance = machine.program.instances.constant(path, position.frame.instance, span)
    value = _run(machine, instance) if instance else None
    if instance is None or value is None or isinstance(value, Opaque):
        return None
    return value, instance.concrete(instance.body.local_type(0))


def _run(machine: Machine, instance: Instance) -> Value | None:
    """Evaluates apart from the kernel. The locals that remain are what the result may point to."""
    if instance in machine.running_constants:  # a static may point to itself
        return None
    out = machine.out
    saved = out.point, out.position, machine.frames, machine.running_constants
    out.point = start = OpenPath(Node(), {}, PathRanges())
    out.position = Position(Frame(machine.number(instance), instance, None), 0, None)
    machine.frames, machine.running_constants = [machine.position.frame], (*saved[3], instance)
    try:
        if instance.body.value is not None:
            return evaluate(machine, instance.body.value)
        outcomes = machine.enter(machine, instance, ())
        if len(outcomes) != 1 or start.node.code or start.node.end:
            return None
        machine.storage.constants.update(start.slots)
        return outcomes[0][1]
    except (Unmodelled, Stopped, Spill, mir.MirError):
        return None
    finally:
        out.point, out.position, machine.frames, machine.running_constants = saved


def _written_here(machine: Machine, path: Path, value: Value) -> Value:
    """An `Ordering` that comes from a constant is blamed where the constant is used."""
    line = machine.position.line
    if not (isinstance(value, Record) and TAG in value.parts and line):
        return value
    notes = line.constants()
    uses = [span for span, kind, text in notes if kind.endswith(ORDERING.plain[4:]) and path.name in text]
    return Record(value.parts, uses[0] or line.span) if uses else value


def _raw(machine: Machine, bits: int | None, subject: Type) -> Value:
    if bits is None:
        return Function(subject.item) if isinstance(subject, FunctionType) and subject.item else UNDEFINED
    if (kind := machine.types.scalar(subject)) and not machine.types.may_hold_invalid(subject):
        return as_kind(constant(bits), kind)
    return _decoded(machine, bits.to_bytes(16, "little"), subject)


def _decoded(machine: Machine, content: bytes, subject: Type) -> Value:
    def read_bits(offset: int, size: int) -> Value:
        number = constant(int.from_bytes(content[offset : offset + size], "little"), Scalar(8 * size))
        return number if offset + size <= len(content) else _UNKNOWN_DATA

    read_pointer = pointer_reader(machine.types, read_bits, _UNKNOWN_DATA)
    try:
        return Decoder(machine.types, machine.out, read_bits, read_pointer, _MOST_ELEMENTS).value(subject)
    except Unmodelled as problem:
        return Opaque(str(problem))


def _stored(machine: Machine, stored: mir.StoredConstant, subject: Type) -> Value:
    allocation = allocations(machine.position.frame.instance.body).get(stored.allocation)
    if allocation is None or allocation.content is None:
        return _UNKNOWN_DATA
    if stored.length is None:
        return _decoded(machine, allocation.content[stored.offset :], subject)
    pointer = _pointer_to(machine, allocation.content, machine.types.pointee(subject))
    return pointer.with_metadata(constant(stored.length, USIZE))


def _address(machine: Machine, name: str, offset: int, pointer: Type) -> Value:
    allocation = allocations(machine.position.frame.instance.body).get(name)
    if allocation is None or not isinstance(pointer, PointerType):
        return Opaque("the address of a constant")
    if allocation.static and (address := static_address(machine, name, allocation, pointer)):
        return machine.pointers.advance(address, constant(offset), _BYTE)
    if offset:
        return Opaque("an address within a constant")
    if allocation.content is not None and len(allocation.content) == allocation.size:
        return _pointer_to(machine, allocation.content, pointer.target, (name, allocation.static))
    key = name, allocation, pointer.target
    return _constant_local(machine, key, pointer.target, lambda: _initialiser(machine, allocation))


def _initialiser(machine: Machine, allocation: Allocation) -> Value:
    """Of a static whose bytes are not printed, or hold a pointer."""
    found = allocation.static and _run_own_mir(machine, static_path(machine, allocation))
    return found[0] if found else _UNKNOWN_DATA


def _pointer_to(machine: Machine, content: bytes, subject: Type, identity: Hashable = None) -> Pointer:
    """The bytes may hold many values of the type."""
    plain = machine.types.plain(subject)
    item = plain.element if isinstance(plain, SliceType) else plain
    count = len(content) // (machine.types.size(item) or 1)
    whole = item if count == 1 and item is plain else ArrayType(item, Amount(count))
    pointer = _constant_local(
        machine, (identity, content, whole), whole, lambda: _decoded(machine, content, whole)
    )
    return pointer.with_metadata(None if item is plain else constant(count, USIZE))


def _constant_local(machine: Machine, key: Hashable, subject: Type, make: Callable[[], Value]) -> Pointer:
    slot = (machine.number(key), 0)
    if slot not in machine.storage.constants:
        machine.storage.constants[slot] = make()
    return Pointer.to(Private(slot, (), *machine.types.flat(subject)), ZERO)
