"""The box that a tensor copy moves, as bytes of a global buffer that stands for the map's tensor."""

from collections.abc import Callable
from math import prod

from cuq_lsp.kernel.expr import ZERO, Binary, Const, Expr, Op, Wrap
from cuq_lsp.kernel.program import TENSOR_EXTENT
from cuq_lsp.lower.ptx.frame import Frame, not_modelled
from cuq_lsp.lower.ptx.host import Address
from cuq_lsp.lower.ptx.syntax import Instruction, Operand, Tile
from cuq_lsp.lower.ptx.types import Type

_MAP_BYTES = 128
_COORDINATE = Type("s", 32)


def box_of(
    frame: Frame, instruction: Instruction, operand: Operand, axes: int, filled: int | None
) -> tuple[int, int, Callable[[Expr], Address]]:
    """Its bytes, those of an element, and where in the tensor each byte is. No axis has an end.

    `filled` is the buffer of a load, for which the size of a box is enough.
    """
    stores = filled is None
    address = frame.value(operand.map, Type("u", 64)) if isinstance(operand, Tile) else None
    if not isinstance(operand, Tile) or not isinstance(address, Address):
        raise not_modelled(instruction, " with a tensor map that could not be traced")
    box, tensor = frame.host.tensor(address.buffer, filled)
    if axes != len(operand.corner) or (axes != len(box.extents) and (stores or not box.is_total)):
        raise not_modelled(instruction, f" with a box that does not have {axes} axes")
    corner = [frame.hold(frame.number(each, _COORDINATE)) for each in operand.corner]
    which_map = frame.hold(Wrap(32, False, Binary(Op.DIV, address.offset, Const(_MAP_BYTES))))

    def place(byte: Expr) -> Address:
        element: Expr = which_map
        for axis in reversed(range(len(box.extents))):
            step = Binary(Op.DIV, byte, Const(box.element * prod(box.extents[:axis])))
            step = Binary(Op.MOD, step, Const(box.extents[axis]))
            # Only a load may start below zero, where it reads cells that no store reaches.
            index: Expr = Wrap(32, False, Binary(Op.ADD, corner[axis], ZERO if stores else step))
            index = Binary(Op.ADD, index, step) if stores else index
            element = Binary(Op.ADD, Binary(Op.MUL, element, Const(TENSOR_EXTENT)), index)
        return Address(tensor, Binary(Op.MUL, element, Const(box.element)))

    return box.element * prod(box.extents), box.element, place
