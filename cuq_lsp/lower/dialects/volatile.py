"""Volatile accesses, at the widths that the backend gives them."""

from functools import partial

from cuq_lsp.kernel.program import Scalar
from cuq_lsp.kernel.stmt import Order, Scope, Strong
from cuq_lsp.lower.interpreter.primitive import Call
from cuq_lsp.lower.storage.access import in_memory
from cuq_lsp.lower.storage.memory import AccessMode
from cuq_lsp.lower.storage.representation import Encoder
from cuq_lsp.lower.values.arithmetic import negate
from cuq_lsp.lower.values.model import BOOL, USIZE, Int, Value, constant, is_undefined
from cuq_lsp.mir.types import named

_VOLATILE = Strong(Order.RELAXED, Scope.SYS)
_LOAD = AccessMode(_VOLATILE, "volatile read", "ld.volatile")
_STORE = AccessMode(_VOLATILE, "volatile write", "st.volatile")
_BYTE = named("u8")
_WIDEST = 8  # bytes in one volatile access
_LARGEST_SPLIT = 64  # bytes; LLVM expands a larger copy into a loop over bytes, unless it has split it first


def volatile_load(call: Call) -> Value:
    """A 128-bit number, a packed struct, and an enum or union with fields may be loaded in parts."""
    machine, types = call.machine, call.machine.types
    value = machine.storage.read(call.pointer(0), call.result, _LOAD)
    if in_memory(call.pointer(0)):
        layout, pieces = types.layout(call.result), Encoder(types, call.out).pieces(call.result, value)
        numbers = {(each.offset, each.size) for each in pieces if not is_undefined(each.value)}
        is_too_wide = any(size > min(layout.align, _WIDEST) for _, size in numbers)
        if is_too_wide or (len(numbers) > 2 and types.has_variants(call.result)):
            with call.out.when(call.out.havoc(BOOL, "the widths of a volatile read of several fields")):
                call.out.repeat(constant(layout.size, USIZE), partial(_load_byte, call))
    return value


def _load_byte(call: Call, index: Int) -> None:
    machine = call.machine
    machine.storage.read(machine.pointers.advance(call.pointer(0), index, _BYTE), _BYTE, _LOAD)


def volatile_store(call: Call) -> None:
    """An aggregate is stored by a volatile `memcpy`, whose widths the optimiser chooses."""
    types = call.machine.types
    storage, subject, value = call.machine.storage, call.generics[0], call.args[1]
    if not in_memory(call.pointer(0)) or _keeps_its_widths(call):
        storage.write(call.pointer(0), subject, value, _STORE)
        return
    # A proof has to hold at every width, and no witness may depend on the choice.
    layout, is_array = types.layout(subject), types.flat(subject)[1] is not None
    is_copied_bytewise = is_array and layout.size > _LARGEST_SPLIT
    if is_copied_bytewise:
        _store_words(call, 1)
        if types.size(types.flat(subject)[0]) == 1:
            return
    is_wide = call.out.havoc(BOOL, "the widths of a volatile write of several fields")
    with call.out.when(is_wide):
        if layout.align == 1:
            storage.write(call.pointer(0), subject, value, _STORE)
        else:
            _store_words(call, min(layout.align, _WIDEST))
    if not is_copied_bytewise:
        with call.out.when(negate(is_wide)):
            _store_words(call, 1)


def _keeps_its_widths(call: Call) -> bool:
    """A number or a pair of them is stored as such, and words as wide as the alignment cannot be joined."""
    types, subject = call.machine.types, call.generics[0]
    layout = types.layout(subject)
    if layout.size > _LARGEST_SPLIT or layout.align > _WIDEST:
        return False
    pieces = [*Encoder(types, call.out).pieces(subject, call.args[1])]
    numbers = [each for each in pieces if not is_undefined(each.value)]
    is_pair = len(numbers) <= 2 and layout.align == max((each.size for each in numbers), default=layout.align)
    is_struct = types.flat(subject)[1] is None and not types.has_variants(subject)
    return all(each.size == layout.align for each in pieces) or (is_pair and is_struct)


def _store_words(call: Call, width: int) -> None:
    machine, word = call.machine, named(f"u{8 * width}")

    def store_one(index: Int) -> None:
        bits = call.out.havoc(Scalar(8 * width), "a part of a volatile write of several fields")
        machine.storage.write(machine.pointers.advance(call.pointer(0), index, word), word, bits, _STORE)

    call.out.repeat(constant(machine.types.size(call.generics[0]) // width, USIZE), store_one)
