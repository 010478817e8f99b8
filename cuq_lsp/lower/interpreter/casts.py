"""Casts and transmutes. A pointer that is cast to an integer keeps its base for as long as it can."""

from dataclasses import replace
from functools import partial

from cuq_lsp.kernel.expr import Op, Param
from cuq_lsp.kernel.origin import BufferOrigin
from cuq_lsp.kernel.program import Buffer, Scalar, Space
from cuq_lsp.kernel.stmt import Because
from cuq_lsp.lower.errors import Unmodelled
from cuq_lsp.lower.interpreter import descriptors, operators
from cuq_lsp.lower.interpreter.machine import Machine
from cuq_lsp.lower.program.builtin_types import is_non_zero
from cuq_lsp.lower.storage.access import in_memory, move_to_memory
from cuq_lsp.lower.storage.pointers import Argument
from cuq_lsp.lower.storage.private import part
from cuq_lsp.lower.storage.representation import (
    INVALID_BYTES,
    MAX_COPIED,
    Decoder,
    Encoder,
    Piece,
    as_kind,
    pointer_reader,
)
from cuq_lsp.lower.values.arithmetic import binary, both, compare, negate, retype, select, wrap
from cuq_lsp.lower.values.merging import LARGEST_ALIGNMENT, as_pointer
from cuq_lsp.lower.values.model import (
    TAG,
    U32,
    UNDEFINED,
    USIZE,
    WIDE,
    ZERO,
    Function,
    InBuffer,
    Int,
    Nowhere,
    Opaque,
    Pointer,
    Record,
    Value,
    any_of,
    constant,
    is_encoded,
    is_undefined,
    record,
)
from cuq_lsp.mir.types import (
    UNKNOWN,
    ArrayType,
    BoundType,
    FunctionType,
    Path,
    PointerType,
    SliceType,
    Type,
    components,
    named,
)

_BYTE = named("u8")
_MIXED = Opaque("the bytes of an address, or of a value that is not known")


def cast(machine: Machine, kind: str, value: Value, source: Type, target: Type) -> Value:
    if kind in ("IntToInt", "IntToFloat", "FloatToInt", "FloatToFloat"):
        return _number_cast(machine, value, source, target)
    if kind == "Unsize" and isinstance(value, Pointer):
        metadata = _unsized(machine, machine.types.pointee(source), machine.types.pointee(target))
        return value.with_metadata(metadata or value.metadata)
    if kind == "Unsize":
        return value if isinstance(value, Opaque) else Opaque(f"a coercion of `{source}`")
    if kind == "PointerWithExposedProvenance" and isinstance(value, Int):
        value = _given_address(machine, value, target) or value
    if kind == "ClosureFnPointer":
        return Pointer.to(Function(source), ZERO)
    if kind == "ReifyFnPointer" and isinstance(value, Function):
        return Pointer.to(value, ZERO)
    if kind in ("UnsafeFnPointer", "Subtype"):
        return value
    if isinstance(value, Int) and is_non_zero(source):  # as in its `get`
        machine.out.assume(compare(Op.NE, value, 0), Because.PANIC, "unreachable code")
    return transmute(machine, value, source, target)


def transmute(machine: Machine, value: Value, source: Type, target: Type) -> Value:
    types, written = machine.types, (source, target)
    source, target = types.plain(source), types.plain(target)
    if source == target or isinstance(value, Opaque | Function) or is_undefined(value):
        return value
    if types.may_hold_invalid(written[1]) and types.flat(source) != types.flat(target):
        return INVALID_BYTES
    machine.pointers.note_cast(value, source, target)
    if not types.scalar(target):
        value = descriptors.decoded(machine, value, types.scalar(source) or USIZE)
    if isinstance(source, FunctionType) and isinstance(target, FunctionType):
        return Opaque("a function pointer of another type")
    if isinstance(target, PointerType | FunctionType) and (pointer := as_pointer(value)):
        is_wide = pointer.metadata and isinstance(target, PointerType) and types.is_unsized(target.target)
        return pointer if is_wide else pointer.with_metadata(None)
    if (kind := types.scalar(target)) and isinstance(value, Int | Pointer):
        return as_kind(value, kind) if isinstance(value, Int) else address_as(machine, value, kind)
    if types.has_zero_niche(target) and isinstance(value, Int | Pointer):
        present = compare(Op.NE, value, 0) if isinstance(value, Int) else negate(is_null(machine, value))
        inner = transmute(machine, value, source, components(target)[0])
        return Record({TAG: retype(present, WIDE), "None": record(), "Some": record(inner)})
    if types.has_zero_niche(source) and isinstance(tag := part(value, TAG), Int):
        inner = transmute(machine, part(part(value, "Some"), 0), components(source)[0], target)
        return machine.out.choose(compare(Op.NE, tag, 0), inner, transmute(machine, ZERO, UNKNOWN, target))
    try:
        if (
            isinstance(source, ArrayType)
            and isinstance(target, ArrayType)
            and types.flat(source) == types.flat(target)
        ):
            return value
        return _reassemble(machine, value, source, target, types.has_maybe_uninit(written[0]))
    except Unmodelled:
        return Opaque(f"a transmute from `{source}` to `{target}`")


def address_as(machine: Machine, pointer: Pointer, kind: Scalar) -> Value:
    """It stays a pointer in an integer that is exactly as wide as an address."""
    if not kind.is_float and kind.bits == 64:
        return pointer.with_metadata(None)
    if is_encoded(pointer):
        half = descriptors.low_half(machine, pointer) if kind == U32 else None
        return half or as_number(machine, pointer, kind)
    if not kind.is_float and kind.bits == 32 and machine.pointers.is_shared(pointer):
        return machine.pointers.in_window(pointer)
    return as_number(machine, pointer, kind)


def as_number(machine: Machine, value: Value, kind: Scalar) -> Int:
    if isinstance(value, Int):
        return retype(value, kind) if value.kind is WIDE else value
    if isinstance(value, Pointer):
        return wrap(kind, machine.pointers.address(value))
    what = value.what if isinstance(value, Opaque) else "a value that is uninitialised or not known"
    return machine.out.havoc(kind, what)


def is_null(machine: Machine, pointer: Pointer) -> Int:
    return machine.pointers.compare(Op.EQ, pointer, Pointer.to(Nowhere(), ZERO), None)


def on_addresses(machine: Machine, name: str, left: Value, right: Value, kind: Scalar) -> Value | None:
    """Integer arithmetic that moves an address within its buffer, encodes it, or measures between two."""
    if encoded := descriptors.encode(machine, name, left, right, kind.bits):
        return encoded
    if is_encoded(left) or is_encoded(right):
        return None
    name = name.removesuffix("Unchecked")
    if name in ("Add", "BitAnd", "BitXor") and isinstance(left, Int):
        left, right = right, left
    if name == "BitAnd" and isinstance(left, Pointer) and in_memory(left) and isinstance(right, Int):
        return _align_down(machine, left, right)
    if name == "BitXor" and isinstance(left, Pointer) and isinstance(right, Int):
        return _swizzled(machine, left, right) if machine.pointers.is_shared(left) else None
    if name in ("Add", "Sub") and isinstance(left, Pointer) and not in_memory(left):
        move_to_memory(left)
    if name not in ("Add", "Sub") or not isinstance(left, Pointer):
        return None
    if isinstance(right, Int):
        distance = retype(right.unwrapped or right, WIDE)
        moved = machine.pointers.advance(
            left, distance if name == "Add" else binary(Op.SUB, ZERO, distance), _BYTE
        )
        # No buffer fills half of its address space, so an address that is further off has wrapped around.
        return machine.pointers.wrapped(moved, kind.bits)
    if isinstance(right, Pointer) and name == "Sub" and left.parts.keys() == right.parts.keys():
        return wrap(kind, machine.pointers.distance(left, right, _BYTE)) if len(left.targets) == 1 else None
    return None


def _align_down(machine: Machine, pointer: Pointer, mask: Int) -> Pointer | None:
    """`address & !(align - 1)`."""
    align = (1 << mask.kind.bits) - (mask.known or 0)
    if align.bit_count() != 1 or align > LARGEST_ALIGNMENT:
        return None
    excess = binary(Op.MOD, machine.pointers.address(pointer), align)
    return machine.pointers.advance(pointer, binary(Op.SUB, ZERO, excess), _BYTE)


def _swizzled(machine: Machine, pointer: Pointer, flips: Int) -> Pointer | None:
    """`address ^ flips`, which moves it within an aligned stretch."""
    span = 1 << flips.high.bit_length()
    if flips.low < 0 or span > LARGEST_ALIGNMENT:
        return None
    low = machine.out.small(binary(Op.MOD, retype(machine.pointers.address(pointer), WIDE), span))
    return machine.pointers.advance(pointer, binary(Op.SUB, binary(Op.XOR, low, flips), low), _BYTE)


def compares_as_pointers(machine: Machine, left: Value, right: Value, kind: Scalar | None) -> bool:
    """An address within shared memory may be any small number. A library's null test is not about those."""
    pointer, other = (left, right) if isinstance(left, Pointer) else (right, left)
    if not isinstance(pointer, Pointer) or (kind and kind.signed):
        return False
    if is_encoded(left) or is_encoded(right):
        return False
    if kind and isinstance(other, Int) and machine.pointers.is_shared(pointer):
        is_users = any(
            machine.program.compiled.is_editable(each.file) for each in machine.position.spans()[:1]
        )
        return kind == USIZE and other.known == 0 and not is_users
    return True


def compare_pointers(machine: Machine, name: str, left: Value, right: Value, item: Type | None) -> Value:
    first, second = map(as_pointer, (right, left) if name in ("Gt", "Ge") else (left, right))
    if first is None or second is None:
        return Opaque("a comparison of unknown pointers")
    if name in ("Eq", "Ne") and isinstance(first.metadata, Int) and isinstance(second.metadata, Int):
        same_length = compare(Op.EQ, first.metadata, second.metadata)
        equal = both(machine.pointers.compare(Op.EQ, first, second, item), same_length)
        return equal if name == "Eq" else negate(equal)
    return machine.out.small(machine.pointers.compare(operators.COMPARISONS[name], first, second, item))


def _given_address(machine: Machine, address: Int, target: Type) -> Pointer | None:
    """A 64-bit argument or table entry that is cast to a pointer, perhaps after additions, is a pointer."""
    out, offset = machine.out, ZERO
    while address.sides and address.high > 1:  # a sum, and no comparison
        distance, address = sorted(address.sides, key=lambda side: side.high)
        if distance.high >= 1 << 47:  # it could be a second address
            return None
        offset = binary(Op.ADD, offset, retype(distance, WIDE))
    start, item = address.expr, machine.types.pointee(target)
    if isinstance(pointer := machine.types.plain(target), PointerType) and (
        stored := machine.storage.memory.as_stored_pointer(address, pointer)
    ):
        return machine.pointers.advance(stored, offset, _BYTE)
    if not isinstance(start, Param) or out.params[start.index] != USIZE:
        return None
    name = out.param_names[start.index]
    origin = BufferOrigin(name, machine.types.shape(item), indexed=True)
    buffer = out.buffer(("argument", name), Buffer(Space.GLOBAL), origin)
    machine.pointers.note_argument(buffer, Argument(may_be_null=True, address=partial(any_of, USIZE, start)))
    return Pointer.to(InBuffer(buffer, may_be_null=True), offset)


def _number_cast(machine: Machine, value: Value, source: Type, target: Type) -> Value:
    kind = machine.types.scalar(target)
    if kind is None or isinstance(value, Opaque):
        return value if kind else Opaque(f"a cast to `{target}`")
    before = machine.types.scalar(source) or USIZE
    if isinstance(value, Pointer) and not kind.is_float:
        if kind.bits <= before.bits or (kind.bits == 64 and not before.signed):
            return address_as(machine, value, kind)
    elif isinstance(value, Record) and TAG in value.parts:
        value = value.parts[TAG]
    if not isinstance(value, Int):
        value = as_number(machine, value, before)
    return operators.convert(machine.out, value, kind)


def _unsized(machine: Machine, source: Type, target: Type) -> Value | None:
    source, target = machine.types.normalised(source), machine.types.normalised(target)
    if isinstance(source, ArrayType) and isinstance(target, SliceType):
        return constant(machine.types.amount(source.length), USIZE)
    if isinstance(target, BoundType):
        # A vtable is known by the type that it is for, as a function pointer is by its function.
        return None if isinstance(source, BoundType) else Pointer.to(Function(source), ZERO)
    if isinstance(source, Path) and isinstance(target, Path):
        pairs = zip(source.arguments, target.arguments, strict=False)
        return next(filter(None, (_unsized(machine, old, new) for old, new in pairs if old != new)), None)
    return None


def _reassemble(machine: Machine, value: Value, source: Type, target: Type, keeps_padding: bool) -> Value:
    """Cuts the source into numbers by its layout, and builds the target from their bytes."""
    types, size = machine.types, machine.types.size(target)
    if size > MAX_COPIED:
        raise Unmodelled("too large")
    is_number = isinstance(value, Int | Pointer) and not isinstance(source, PointerType)
    pieces = [Piece(0, size, value)] if is_number else [*Encoder(types, machine.out).pieces(source, value)]
    if keeps_padding:
        pieces = [replace(each, value=_MIXED) if is_undefined(each.value) else each for each in pieces]

    read_bits = partial(_bits, machine, pieces)
    return Decoder(types, machine.out, read_bits, pointer_reader(types, read_bits, _MIXED)).value(target)


def _bits(machine: Machine, pieces: list[Piece], start: int, size: int) -> Value:
    """Padding within a number counts as 0, since reading it is undefined."""
    overlapping = [
        each
        for each in pieces
        if start - each.size < each.offset < start + size and not is_undefined(each.value)
    ]
    if not overlapping:
        return UNDEFINED
    if [(each.offset, each.size, each.guard.known) for each in overlapping] == [(start, size, 1)]:
        return as_kind(overlapping[0].value, Scalar(8 * size))
    total = ZERO
    for piece in overlapping:
        if not isinstance(piece.value, Int):
            return _MIXED
        bits, shift = retype(wrap(Scalar(8 * piece.size), piece.value), WIDE), 8 * (piece.offset - start)
        moved = binary(Op.SHL if shift >= 0 else Op.SHR, bits, abs(shift))
        total = machine.out.small(binary(Op.ADD, total, select(piece.guard, moved, ZERO)))
    return wrap(Scalar(8 * size), total)
