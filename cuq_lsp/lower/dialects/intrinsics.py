"""The intrinsics of `core` that touch memory, and those that only guide the compiler."""

from cuq_lsp.kernel.expr import Op
from cuq_lsp.kernel.origin import OrderingUse
from cuq_lsp.kernel.program import Scalar
from cuq_lsp.lower.dialects import numeric
from cuq_lsp.lower.dialects.volatile import volatile_load, volatile_store
from cuq_lsp.lower.errors import Unmodelled
from cuq_lsp.lower.interpreter import atomics, casts
from cuq_lsp.lower.interpreter.primitive import Call, Table, identity, nothing, pure, trap, unsupported
from cuq_lsp.lower.interpreter.records import ORDERING
from cuq_lsp.lower.program.builtin_types import CORE_TAGS
from cuq_lsp.lower.storage.access import in_memory
from cuq_lsp.lower.storage.representation import Encoder
from cuq_lsp.lower.values.arithmetic import binary, both, clip, compare, retype, select
from cuq_lsp.lower.values.merging import as_pointer
from cuq_lsp.lower.values.model import (
    FALSE,
    ISIZE,
    TRUE,
    UNDEFINED,
    USIZE,
    WIDE,
    Function,
    Int,
    Opaque,
    Pointer,
    Private,
    Value,
    constant,
    record,
)
from cuq_lsp.mir.types import UNKNOWN, Amount, BoundType, SliceType, Type, named

_MOST_COMPARED = 32  # bytes
_ATOMIC_OPERATIONS = {
    "load": "load",
    "store": "store",
    "xchg": "swap",
    "cxchg": "compare_exchange",
    "cxchgweak": "compare_exchange",  # PTX has no compare-and-swap that fails spuriously
    "xadd": "fetch_add",
    "xsub": "fetch_sub",
    "umin": "fetch_min",
    "umax": "fetch_max",
    **{name: f"fetch_{name}" for name in ("and", "or", "xor", "nand", "min", "max")},
}


def _atomic(call: Call) -> Value | None:
    """The orderings are const arguments, of an enum whose variants are those of `Ordering`."""
    intrinsic, names = call.name.removeprefix("atomic_"), [*CORE_TAGS[ORDERING.plain]]
    orderings = _with_spans(call, [names[each.value] for each in call.generics if isinstance(each, Amount)])
    if intrinsic == "fence" and orderings:
        atomics.fence(call.machine, orderings[0])
        return None
    operation = _ATOMIC_OPERATIONS.get(intrinsic)
    if operation is None or not orderings:
        raise Unmodelled(f"`{call.name}`")
    kind = call.machine.types.scalar(call.generics[0]) or USIZE
    operands = [_operand(call, index, kind) for index in range(1, len(call.args))]
    old = atomics.atomic(call.machine, operation, call.pointer(0), kind, operands, orderings)
    value = old if call.machine.types.scalar(call.generics[0]) else _stored_pointer(old)
    if operation == "compare_exchange" and isinstance(old, Int):
        return record(value, compare(Op.EQ, old, operands[0]))
    return value


def _compiler_fence(_call: Call) -> None:
    raise Unmodelled("`compiler_fence`, which LLVM does not compile to PTX")


def _operand(call: Call, index: int, kind: Scalar) -> Int:
    return casts.as_number(call.machine, call.args[index], kind)


def _stored_pointer(bits: Value) -> Value:
    return as_pointer(bits) or bits


def _with_spans(call: Call, names: list[str]) -> list[OrderingUse]:
    """`core` matches on each `Ordering` just before it calls the intrinsic for that one."""
    matched = call.out.point.orderings[-len(names) :]
    return matched if [use.name for use in matched] == names else [OrderingUse(name, None) for name in names]


def _copy(call: Call) -> None:
    call.machine.storage.copy(call.pointer(0), call.pointer(1), call.generics[0], call.number(2))


def _write_bytes(call: Call) -> None:
    machine = call.machine
    item = machine.types.as_words(call.generics[0]) if in_memory(call.pointer(0)) else call.generics[0]
    pattern = binary(Op.MUL, retype(call.number(1), WIDE), int.from_bytes(b"\1" * machine.types.size(item)))
    machine.storage.fill(
        call.pointer(0), item, call.number(2), casts.transmute(machine, pattern, UNKNOWN, item)
    )


def _swap(call: Call) -> None:
    storage, item = call.machine.storage, call.generics[0]
    first, second = (storage.read(call.pointer(index), item) for index in (0, 1))
    storage.write(call.pointer(0), item, second)
    storage.write(call.pointer(1), item, first)


def _advance(call: Call) -> Value:
    pointer = as_pointer(call.args[0])
    item = call.machine.types.pointee(call.result)
    if pointer is None:
        return call.args[0]
    moved = call.machine.pointers.advance(pointer, call.number(1), item)
    return call.machine.pointers.wrapped(moved, 64) if call.name == "arith_offset" else moved


def _distance(call: Call) -> Value:
    end, start = as_pointer(call.args[0]), as_pointer(call.args[1])
    if end is None or start is None:
        return call.havoc()
    items = call.machine.pointers.distance(end, start, call.generics[0])
    return call.out.small(retype(clip(items, call.result_kind.lowest, ISIZE.highest), call.result_kind))


def _size_of(call: Call) -> Value:
    subject = call.machine.types.plain(call.generics[0])
    vtable = call.pointer(0).metadata if isinstance(subject, BoundType) and call.args else None
    if not isinstance(vtable, Pointer):
        return _size_of_type(call, subject)
    size: Value = UNDEFINED
    for guard, base, _ in vtable.targets:
        known = (
            _size_of_type(call, base.item) if isinstance(base, Function) else Opaque("the size of a `dyn`")
        )
        size = call.out.choose(guard, known, size)
    return size


def _size_of_type(call: Call, subject: Type) -> Value:
    try:
        layout = call.machine.types.layout(subject)
        if not isinstance(subject, SliceType) and call.machine.types.is_unsized(subject):
            return Opaque(f"the size of a `{subject}`")
    except Unmodelled as problem:
        return Opaque(str(problem))
    if "align" in call.name:
        return constant(layout.align, USIZE)
    if isinstance(subject, SliceType):
        length = casts.as_number(call.machine, call.pointer(0).metadata or Opaque("a length"), USIZE)
        return clip(binary(Op.MUL, length, layout.size), 0, ISIZE.highest)
    return constant(layout.size, USIZE)


def _offset_of(call: Call) -> Value:
    steps = [(call.number(0).low, call.number(1).low)]
    return constant(call.machine.types.offset_of(call.generics[0], steps), USIZE)


def _compare_bytes(call: Call) -> Value:
    """Reads both ranges whole, which `memcmp` may."""
    storage, count = call.machine.storage, call.number(2).known
    if count is not None and count <= _MOST_COMPARED:
        return _first_difference(call, count)
    for pointer in (call.pointer(0), call.pointer(1)):
        if all(isinstance(target.base, Private) for target in pointer.targets):
            continue

        def read_byte(index: Int, start: Pointer = pointer) -> None:
            storage.read(call.machine.pointers.advance(start, index, named("u8")), named("u8"))

        call.out.repeat(call.number(2), read_byte)
    return call.havoc()


def _first_difference(call: Call, count: int) -> Value:
    """Exact, since `cuda_std` picks its instructions by matching on a string."""
    machine, byte = call.machine, named("u8")
    result = constant(0, call.result_kind)
    for index in reversed(range(count)):
        places = (machine.pointers.advance(call.pointer(side), constant(index), byte) for side in (0, 1))
        left, right = (
            casts.as_number(machine, machine.storage.read(each, byte), Scalar(8)) for each in places
        )
        difference = binary(Op.SUB, retype(left, call.result_kind), retype(right, call.result_kind))
        result = call.out.small(select(compare(Op.EQ, left, right), result, difference))
    return result


def _raw_equal(call: Call) -> Value:
    machine, subject = call.machine, call.generics[0]
    encoder = Encoder(machine.types, machine.out)
    first, second = (
        [*encoder.pieces(subject, machine.storage.read(call.pointer(at), subject))] for at in (0, 1)
    )
    if not all(isinstance(each.value, Int) and each.guard.known for each in (*first, *second)):
        return call.havoc()
    equal = TRUE
    for pair in zip(first, second, strict=True):
        left, right = (machine.storage.memory.bits(each.value, Scalar(8 * each.size)) for each in pair)
        equal = call.out.small(both(equal, compare(Op.EQ, left, right)))
    return equal


def _transmute(call: Call) -> Value:
    return casts.transmute(call.machine, call.args[0], call.arg_types[0], call.result)


def _select(call: Call) -> Value:
    return call.out.choose(call.number(0), call.args[1], call.args[2])


_INTRINSICS: Table = {
    "atomic_singlethreadfence": _compiler_fence,
    "atomic_*": _atomic,
    "volatile_load": volatile_load,
    "volatile_store": volatile_store,
    "copy": _copy,
    "copy_nonoverlapping": _copy,
    "write_bytes": _write_bytes,
    "typed_swap_nonoverlapping": _swap,
    "arith_offset": _advance,
    "offset": _advance,
    "ptr_offset_from*": _distance,
    "offset_of": _offset_of,
    "size_of*": _size_of,
    "*align_of*": _size_of,
    "compare_bytes": _compare_bytes,
    "raw_eq": _raw_equal,
    "transmute*": _transmute,
    "select_unpredictable": _select,
    "is_val_statically_known": lambda _: FALSE,
    **dict.fromkeys(("black_box", "likely", "unlikely"), identity),
    **dict.fromkeys(("cold_path", "forget", "assume", "assert_*", "prefetch_*"), nothing),
    **dict.fromkeys(("abort", "breakpoint"), trap),
    **numeric.INTRINSICS,
}

PRIMITIVES: Table = {
    **{f"core::intrinsics::{name}": handler for name, handler in _INTRINSICS.items()},
    "core::precondition_check": nothing,
    **dict.fromkeys(("core::Arguments::*", "core::Argument::*"), pure),  # the message of a panic
    "core::mem::size_of": _size_of,
    "core::mem::align_of": _size_of,
    "core::hint::spin_loop": nothing,
    "alloc::*": unsupported("heap allocation"),
}
