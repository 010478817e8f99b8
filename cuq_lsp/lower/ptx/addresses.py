"""The operands that name memory, and the accesses that go through them."""

from dataclasses import replace

from cuq_lsp.kernel.evaluate import wrap
from cuq_lsp.kernel.expr import Binary, Const, Expr, Op
from cuq_lsp.kernel.program import Space
from cuq_lsp.kernel.stmt import Access, Assume, Because, Queue
from cuq_lsp.lower.ptx.frame import Frame, Register, not_modelled
from cuq_lsp.lower.ptx.host import Address
from cuq_lsp.lower.ptx.syntax import Instruction, Memory, Name, Operand
from cuq_lsp.lower.ptx.types import Type

OF_CLUSTER = "shared::cluster"
SPACES = {
    "global": Space.GLOBAL,
    **dict.fromkeys(("shared", "shared::cta", OF_CLUSTER), Space.SHARED),
    "local": Space.LOCAL,
}
_ADDRESS = Type("u", 64)


def located(frame: Frame, instruction: Instruction, memory: Operand, space: str) -> Address:
    """`space` is a key of `SPACES`, or empty for a generic address."""
    address = frame.value(memory.base, _ADDRESS) if isinstance(memory, Memory) else None
    if not isinstance(address, Address) or not isinstance(memory, Memory):
        raise not_modelled(instruction, " at an address that could not be traced")
    buffer = frame.host.buffer(address.buffer)
    if space and SPACES[space] is not buffer.space:
        raise not_modelled(instruction, f" on {buffer.space.value} memory")
    if space not in ("", OF_CLUSTER) and address.buffer in frame.host.mapped:
        raise not_modelled(instruction, " on another block's shared memory")
    is_in_register = isinstance(memory.base, Name) and isinstance(frame.names.get(memory.base.text), Register)
    if not space and address.in_window and is_in_register:
        raise not_modelled(instruction, " at an address that lacks a `cvta`")
    displacement = wrap(32 if address.in_window else 64, True, memory.displacement)
    return replace(address, offset=frame.hold(Binary(Op.ADD, address.offset, Const(displacement))))


def advanced(address: Address, distance: Expr) -> Address:
    return replace(address, offset=Binary(Op.ADD, address.offset, distance))


def access_at(
    frame: Frame, address: Address, width: int, alignment: int, queue: Queue | None = None
) -> Access:
    """Assumes first that it is in bounds, where the buffer's size is known."""
    if (size := frame.host.buffer(address.buffer).size) is not None:
        start, last = address.offset, Const(size - width)
        inside = Binary(Op.BOTH, Binary(Op.LE, Const(0), start), Binary(Op.LE, start, last))
        frame.statements.append(Assume(frame.host.site("bounds of an access"), inside, Because.BOUNDS))
    return Access(address.buffer, address.offset, width, None, alignment, queue)
