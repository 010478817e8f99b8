"""Casts and transmutes. A pointer that is cast to an integer keeps its base for as long as it can."""

from collections.abc import Hashable

from cuq_lsp.kernel.expr import ZERO as NOTHING
from cuq_lsp.kernel.expr import Expr, Op, Param
from cuq_lsp.kernel.origin import BufferOrigin
from cuq_lsp.kernel.program import Buffer, Scalar, Space
from cuq_lsp.lower.errors import Unmodelled
from cuq_lsp.lower.interpreter import operators
from cuq_lsp.lower.interpreter.machine import Machine
from cuq_lsp.lower.program.builtin_types import UNKNOWN
from cuq_lsp.lower.program.layout import bytes_of
from cuq_lsp.lower.storage.access import in_memory
from cuq_lsp.lower.storage.memory import MAX_COPIED
from cuq_lsp.lower.storage.private import part
from cuq_lsp.lower.values.arithmetic import binary, both, clip, compare, negate, retype, wrap
from cuq_lsp.lower.values.merging import LARGEST_ALIGNMENT, as_pointer
from cuq_lsp.lower.values.model import (
    BOOL,
    ISIZE,
    TAG,
    USIZE,
    WIDE,
    ZERO,
    Concrete,
    Function,
    InBuffer,
    Int,
    Nowhere,
    Opaque,
    Pointer,
    Record,
    Value,
    constant,
    is_undefined,
    record,
)
from cuq_lsp.mir.types import ArrayType, BoundType, FunctionType, Path, PointerType, SliceType, Type, named

_BYTE = named("u8")


def cast(machine: Machine, kind: str, value: Value, source: Type, target: Type) -> Value:
    if kind in ("IntToInt", "IntToFloat", "FloatToInt", "FloatToFloat"):
        return _number_cast(machine, value, source, target)
    if kind == "Unsize" and isinstance(value, Pointer):
        metadata = _unsized(machine, machine.types.pointee(source), machine.types.pointee(target))
        return value.with_metadata(metadata or value.metadata)
    if kind == "PointerWithExposedProvenance" and isinstance(value, Int):
        value = _argument_as_address(machine, value, machine.types.pointee(target)) or value
    if kind == "ClosureFnPointer":
        return Pointer.to(Function(source), ZERO)
    if kind == "ReifyFnPointer" and isinstance(value, Function):
        return Pointer.to(value, ZERO)
    if kind in ("UnsafeFnPointer", "Subtype", "Unsize"):
        return value
    return transmute(machine, value, source, target)


def transmute(machine: Machine, value: Value, source: Type, target: Type) -> Value:
    types, layouts = machine.types, machine.layouts
    source, target = types.plain(source), types.plain(target)
    if source == target or isinstance(value, Opaque | Function) or is_undefined(value):
        return value
    if isinstance(target, PointerType | FunctionType) and (pointer := as_pointer(value)):
        thin = isinstance(target, PointerType) and _is_sized(machine, target.target)
        return pointer.with_metadata(None) if thin else pointer
    if (kind := types.scalar(target)) and isinstance(value, Int | Pointer):
        return _reinterpret(value, kind) if isinstance(value, Int) else value.with_metadata(None)
    if layouts.has_zero_niche(target) and isinstance(value, Int | Pointer):
        present = compare(Op.NE, value, 0) if isinstance(value, Int) else negate(is_null(machine, value))
        return Record({TAG: retype(present, WIDE), "None": record(), "Some": record(value)})
    if layouts.has_zero_niche(source) and isinstance(tag := part(value, TAG), Int):
        inner = transmute(machine, part(part(value, "Some"), 0), UNKNOWN, target)
        return machine.out.choose(compare(Op.NE, tag, 0), inner, transmute(machine, ZERO, UNKNOWN, target))
    if (
        isinstance(source, ArrayType)
        and isinstance(target, ArrayType)
        and types.flat(source) == types.flat(target)
    ):
        return value
    try:
        return _reassemble(machine, value, source, target)
    except Unmodelled:
        return Opaque(f"a transmute from `{source}` to `{target}`")


def as_number(machine: Machine, value: Value, kind: Scalar) -> Int:
    if isinstance(value, Int):
        return retype(value, kind) if value.kind is WIDE else value
    if isinstance(value, Pointer):
        return wrap(kind, machine.pointers.address(value))
    what = value.what if isinstance(value, Opaque) else "a value that is uninitialised or not known"
    return machine.out.havoc(kind, what)


def is_null(machine: Machine, pointer: Pointer) -> Int:
    return machine.pointers.compare(Op.EQ, pointer, Pointer.to(Nowhere(), ZERO), None)


def on_addresses(machine: Machine, name: str, left: Value, right: Value, wraps: bool = False) -> Value | None:
    """Integer arithmetic that moves an address within its buffer, or measures between two."""
    name = name.removesuffix("Unchecked")
    if name in ("Add", "BitAnd") and isinstance(left, Int):
        left, right = right, left
    if name == "BitAnd" and isinstance(left, Pointer) and in_memory(left) and isinstance(right, Int):
        return _align_down(machine, left, right)
    if name not in ("Add", "Sub") or not isinstance(left, Pointer) or not in_memory(left):
        return None
    if isinstance(right, Int):
        distance = right.unwrapped or right
        distance = retype(wrap(ISIZE, distance) if wraps else distance, WIDE)
        return machine.pointers.advance(
            left, distance if name == "Add" else binary(Op.SUB, ZERO, distance), _BYTE
        )
    if isinstance(right, Pointer) and name == "Sub" and left.parts.keys() == right.parts.keys():
        return wrap(USIZE, machine.pointers.distance(left, right, _BYTE)) if len(left.targets) == 1 else None
    return None


def _align_down(machine: Machine, pointer: Pointer, mask: Int) -> Pointer | None:
    """`address & !(align - 1)`."""
    align = (1 << mask.kind.bits) - (mask.known or 0)
    if align.bit_count() != 1 or align > LARGEST_ALIGNMENT:
        return None
    excess = binary(Op.MOD, machine.pointers.address(pointer), align)
    return machine.pointers.advance(pointer, binary(Op.SUB, ZERO, excess), _BYTE)


def compare_pointers(machine: Machine, name: str, left: Value, right: Value, item: Type | None) -> Value:
    first, second = map(as_pointer, (right, left) if name in ("Gt", "Ge") else (left, right))
    if first is None or second is None:
        return Opaque("a comparison of unknown pointers")
    if name in ("Eq", "Ne") and isinstance(first.metadata, Int) and isinstance(second.metadata, Int):
        same_length = compare(Op.EQ, first.metadata, second.metadata)
        equal = both(machine.pointers.compare(Op.EQ, first, second, item), same_length)
        return equal if name == "Eq" else negate(equal)
    return machine.out.small(machine.pointers.compare(operators.COMPARISONS[name], first, second, item))


def _argument_as_address(machine: Machine, address: Int, item: Type) -> Pointer | None:
    """A 64-bit argument that is cast to a pointer, perhaps after an addition, is a pointer argument."""
    out, start = machine.out, address.expr
    rest: Expr = NOTHING
    if address.sides and address.sides[1].high < 1 << 47:  # a sum; this much cannot be a second address
        start, rest = (side.expr for side in address.sides)
    if not isinstance(start, Param) or out.params[start.index] != USIZE:
        return None
    name = out.param_names[start.index]
    origin = BufferOrigin(name, machine.layouts.shape(item), indexed=True)
    buffer = out.buffer(("argument", name), Buffer(Space.GLOBAL), origin)
    offset = ZERO if rest is NOTHING else Int(rest, WIDE, 0, USIZE.highest, address.marks, address.size)
    return Pointer.to(InBuffer(buffer, may_be_null=True), offset)


def _number_cast(machine: Machine, value: Value, source: Type, target: Type) -> Value:
    kind = machine.types.scalar(target)
    if kind is None or isinstance(value, Opaque):
        return value if kind else Opaque(f"a cast to `{target}`")
    if isinstance(value, Pointer) and not kind.is_float:
        # An address in shared memory fits 32 bits.
        if kind.bits >= 64 or (kind.bits == 32 and machine.pointers.is_shared(value)):
            return value
    elif isinstance(value, Record) and TAG in value.parts:
        value = value.parts[TAG]
    if not isinstance(value, Int):
        value = as_number(machine, value, machine.types.scalar(source) or USIZE)
    return operators.convert(machine.out, value, kind)


def _reinterpret(value: Int, kind: Scalar) -> Int:
    return compare(Op.NE, value, 0) if kind == BOOL else wrap(kind, value)


def _is_sized(machine: Machine, subject: Type) -> bool:
    """False also where it is not sure, since metadata that is never read does no harm."""
    subject = machine.types.plain(subject)
    if isinstance(subject, Path):
        return subject.owner is None and all(_is_sized(machine, each) for each in subject.arguments)
    return not isinstance(subject, SliceType | BoundType)


def _unsized(machine: Machine, source: Type, target: Type) -> Value | None:
    source, target = machine.types.plain(source), machine.types.plain(target)
    if isinstance(source, ArrayType) and isinstance(target, SliceType):
        return constant(machine.types.amount(source.length), USIZE)
    if isinstance(target, BoundType):
        return None if isinstance(source, BoundType) and source.dynamic else Concrete(source)
    if isinstance(source, Path) and isinstance(target, Path):
        pairs = zip(source.arguments, target.arguments, strict=False)
        return next((_unsized(machine, old, new) for old, new in pairs if old != new), None)
    return None


def _reassemble(machine: Machine, value: Value, source: Type, target: Type) -> Value:
    """Cuts the source into numbers by its layout, and builds the target from their bytes."""
    layouts = machine.layouts
    if layouts.size(target) > MAX_COPIED:
        raise Unmodelled("too large")
    pieces: list[tuple[int, int, Value]]
    if source == UNKNOWN and isinstance(value, Int):
        pieces = [(0, layouts.size(target), value)]
    else:
        pieces = [
            (at, layouts.size(leaf), part_at(value, keys)) for keys, at, leaf in layouts.scalars(source)
        ]
    result: Value = record()
    for keys, at, leaf in layouts.scalars(target):
        result = _with(result, keys, _leaf(machine, pieces, at, leaf))
    return result


def _leaf(machine: Machine, pieces: list[tuple[int, int, Value]], start: int, leaf: Type) -> Value:
    layout = machine.layouts.of(leaf)
    overlapping = [piece for piece in pieces if start - piece[1] < piece[0] < start + layout.size]
    if (
        len(overlapping) == 1
        and overlapping[0][:2] == (start, layout.size)
        and isinstance(overlapping[0][2], Pointer)
    ):
        return transmute(machine, overlapping[0][2], UNKNOWN, leaf)
    total = ZERO
    for at, size, piece in overlapping:
        piece = piece.parts[TAG] if isinstance(piece, Record) and _is_bare_tag(piece) else piece
        if not isinstance(piece, Int):
            raise Unmodelled("not a number")
        bits = retype(wrap(Scalar(8 * size), piece), WIDE)
        moved = (
            binary(Op.SHL, bits, 8 * (at - start)) if at >= start else binary(Op.SHR, bits, 8 * (start - at))
        )
        total = machine.out.small(binary(Op.ADD, total, moved))
    if layout.tag and bytes_of(layout.tag) == layout.size:
        tags = (machine.types.tags(leaf) or {"": 0}).values()
        return Record({TAG: retype(clip(wrap(layout.tag, total), min(tags), max(tags)), WIDE)})
    number = wrap(Scalar(8 * layout.size), total)
    if machine.types.scalar(leaf) is None and not isinstance(leaf, PointerType) and not layout.zero_is_none:
        raise Unmodelled("not a number")
    return transmute(machine, number, UNKNOWN, leaf)


def _is_bare_tag(value: Record) -> bool:
    return TAG in value.parts and all(is_undefined(each) for key, each in value.parts.items() if key != TAG)


def part_at(value: Value, keys: tuple[Hashable, ...]) -> Value:
    for key in keys:
        assert isinstance(key, int)
        value = part(value, key)
    return value


def _with(whole: Value, keys: tuple[Hashable, ...], leaf: Value) -> Value:
    if not keys or not isinstance(whole, Record):
        return leaf
    return Record({**whole.parts, keys[0]: _with(whole.parts.get(keys[0], record()), keys[1:], leaf)})
