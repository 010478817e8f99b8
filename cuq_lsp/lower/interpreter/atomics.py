"""Atomic operations and fences, as the backend really emits them."""

from collections.abc import Sequence

from cuq_lsp.kernel.expr import Float, FloatOp, Op
from cuq_lsp.kernel.origin import OrderingUse
from cuq_lsp.kernel.program import Scalar
from cuq_lsp.kernel.stmt import Because, Fence, Load, Scope, Store, Strong, Update
from cuq_lsp.lower.backend import Emitted, Request, emitted, is_valid
from cuq_lsp.lower.errors import Unmodelled
from cuq_lsp.lower.interpreter.machine import Machine
from cuq_lsp.lower.interpreter.operators import complement
from cuq_lsp.lower.program.layout import bytes_of
from cuq_lsp.lower.storage.extents import Extent, offer_extent
from cuq_lsp.lower.storage.memory import from_bits
from cuq_lsp.lower.values.arithmetic import binary, compare, select, wrap
from cuq_lsp.lower.values.model import UNDEFINED, Int, Pointer, Target, Value, any_of, constant

_UPDATES = {
    "fetch_add": Op.ADD,
    "fetch_sub": Op.SUB,
    "fetch_and": Op.AND,
    "fetch_or": Op.OR,
    "fetch_xor": Op.XOR,
    "fetch_min": Op.MIN,
    "fetch_max": Op.MAX,
}
_FLOAT_UPDATES = {
    "fetch_add": FloatOp.ADD,
    "fetch_sub": FloatOp.SUB,
    "fetch_min": FloatOp.MIN,
    "fetch_max": FloatOp.MAX,
}


def atomic(
    machine: Machine,
    operation: str,
    pointer: Pointer,
    kind: Scalar,
    operands: Sequence[Int],
    orderings: Sequence[OrderingUse],
    scope: Scope = Scope.SYS,
) -> Value:
    """Gives the old value. A compare-exchange has two operands: what it expects, then what it writes."""
    out, storage = machine.out, machine.storage
    code = _emitted(machine, operation, bytes_of(kind), orderings, scope)

    def site() -> int:
        return out.site(operation, code.ptx, orderings, code.caveat)

    def fence_if(strong: Strong | None) -> None:
        if strong:
            out.emit(Fence(site(), strong))

    def perform(target: Target) -> Value:
        access = storage.memory.access(
            storage.buffer_of(target), target.indices[0], bytes_of(kind), code.strong, bytes_of(kind)
        )
        if operation == "store":
            out.emit(Store(site(), access, storage.memory.bits(operands[0], kind).expr))
            return UNDEFINED
        register = out.register()
        old = from_bits(register, kind)
        if operation == "load":
            out.emit(Load(site(), register, access))
        else:
            new = storage.memory.bits(_updated(machine, operation, old, operands), kind)
            out.emit(Update(site(), register, access, new.expr))
        return old

    if isinstance(pointer.note, Extent):
        offer_extent(out, pointer, pointer.note, constant(bytes_of(kind)))
    fence_if(code.before)
    old = storage.through(pointer, perform)
    fence_if(code.after)
    return old


def fence(machine: Machine, ordering: OrderingUse, scope: Scope = Scope.SYS) -> None:
    code = _emitted(machine, "fence", 0, [ordering], scope)
    machine.out.emit(Fence(machine.out.site("fence", code.ptx, [ordering], code.caveat), code.strong))


def check_orderings(machine: Machine, operation: str, orderings: Sequence[OrderingUse]) -> None:
    """Stops the thread, as Rust does, if the operation does not accept them. The origin shows why."""
    if not is_valid(operation, [each.name for each in orderings]):
        machine.out.stop(Because.PANIC, operation, orderings)


def _emitted(
    machine: Machine, operation: str, width: int, orderings: Sequence[OrderingUse], scope: Scope
) -> Emitted:
    check_orderings(machine, operation, orderings)
    request = Request(operation, width, tuple(each.name for each in orderings), scope)
    code = emitted(machine.program.compiled.backend, request)
    if code.error:
        raise Unmodelled(code.error)
    return code


def _updated(machine: Machine, operation: str, old: Int, operands: Sequence[Int]) -> Int:
    """One expression, since it mentions a register that only the update itself fills."""
    if operation == "swap":
        return operands[0]
    if operation == "compare_exchange":
        return select(compare(Op.EQ, old, operands[0]), operands[1], old)
    if old.kind.is_float:
        if old.kind.bits not in (32, 64) or operation not in _FLOAT_UPDATES:
            return machine.out.havoc(old.kind, f"`{operation}` on `f{old.kind.bits}`")
        return any_of(old.kind, Float(_FLOAT_UPDATES[operation], old.kind.bits, old.expr, operands[0].expr))
    if operation == "fetch_nand":
        return complement(binary(Op.AND, old, operands[0]))
    return wrap(old.kind, binary(_UPDATES[operation], old, operands[0]))
