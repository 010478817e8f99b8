"""Follows a shared address through the instructions that make it the descriptor of a matrix."""

from dataclasses import replace

from cuq_lsp.kernel.expr import Binary, Const, Op, Wrap
from cuq_lsp.kernel.program import Space
from cuq_lsp.lower.encoding import Encoding
from cuq_lsp.lower.ptx.frame import Frame
from cuq_lsp.lower.ptx.host import Address
from cuq_lsp.lower.ptx.syntax import Instruction, Operand, Vector
from cuq_lsp.lower.ptx.types import Type, types_among

_STEPS = {"and": Op.AND, "or": Op.OR, "shl": Op.SHL, "shr": Op.SHR, "add": Op.ADD, "sub": Op.SUB}


def encode(frame: Frame, instruction: Instruction) -> Address | None:
    """The result of an arithmetic instruction, if it is a step towards a descriptor."""
    types = types_among(instruction.qualifiers)
    is_plain = len(types) == len(instruction.qualifiers) and all(each.is_integer for each in types)
    if not (types and is_plain) or min(each.bits for each in types) < 32:
        return None
    match instruction.opcode, instruction.operands[1:]:
        case "mov", [Vector([low, high])] if (upper := frame.constant(high)) is not None:
            address = _narrowed(frame.address(low)) if types[0].bits == 64 else None
            return _stepped(frame, address, Op.OR, upper << 32, types[0])
        case "mov" | "cvt", [source] if (address := frame.address(source)) and address.encoding:
            return address if all(each.bits == 64 for each in types) else _narrowed(address)
        case "bfe", [source, int(start), int(length)] if types[0].kind == "u" and length < 32:
            shifted = _stepped(frame, frame.address(source), Op.SHR, start, types[0])
            return _stepped(frame, shifted, Op.AND, (1 << length) - 1, types[0])
        case opcode, [left, right] if opcode in _STEPS:
            if opcode in ("and", "or", "add") and frame.address(right):
                left, right = right, left
            return _stepped(frame, frame.address(left), _STEPS[opcode], right, types[0])
    return None


def _narrowed(address: Address | None) -> Address | None:
    """If it fits 32 bits."""
    if address is None or address.encoding is None or address.encoding.fields >> 32:
        return None
    return address if address.in_window or address.encoding.is_masked else None


def _stepped(frame: Frame, address: Address | None, op: Op, operand: Operand, type_: Type) -> Address | None:
    if address is None or frame.host.buffer(address.buffer).space is not Space.SHARED:
        return None
    encoding, known = address.encoding or Encoding(), frame.constant(operand)
    if known is not None and (step := encoding.after(op, known, type_.bits, address.in_window)):
        return replace(address, encoding=step[0], offset=Binary(Op.ADD, address.offset, Const(step[1])))
    if op not in (Op.ADD, Op.SUB) or not encoding.is_descriptor:
        return None
    distance = Binary(
        Op.MUL, Wrap(type_.bits, True, frame.number(operand, type_)), Const(1 << encoding.shift)
    )
    return replace(address, offset=Binary(op, address.offset, distance))
