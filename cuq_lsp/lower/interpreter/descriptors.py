"""Follows a shared address through the Rust arithmetic that makes it the descriptor of a matrix."""

from dataclasses import replace

from cuq_lsp.kernel.expr import Op
from cuq_lsp.kernel.program import Scalar
from cuq_lsp.lower.encoding import Encoding
from cuq_lsp.lower.interpreter.machine import Machine
from cuq_lsp.lower.values.arithmetic import binary, retype, wrap
from cuq_lsp.lower.values.model import WIDE, InBuffer, Int, Pointer, Target, Value, constant, is_encoded

_OPERATORS = {
    "BitAnd": Op.AND,
    "BitOr": Op.OR,
    "Shl": Op.SHL,
    "Shr": Op.SHR,
    "Div": Op.DIV,
    "Rem": Op.REM,
    "Add": Op.ADD,
    "Sub": Op.SUB,
}


def decoded(machine: Machine, value: Value, kind: Scalar) -> Value:
    """For any other use, an encoded address is a plain number."""
    return wrap(kind, machine.pointers.address(value)) if is_encoded(value) else value


def encode(machine: Machine, name: str, left: Value, right: Value, bits: int) -> Pointer | None:
    """The result of a binary operator, by its name in MIR, if it is a step towards a descriptor."""
    op = _OPERATORS.get(name.removesuffix("Unchecked"))
    if op in (Op.AND, Op.OR, Op.ADD) and isinstance(left, Int):
        left, right = right, left
    if not (op and isinstance(left, Pointer) and isinstance(right, Int) and machine.pointers.is_shared(left)):
        return None
    targets = [_stepped(machine, target, op, right, bits) for target in left.targets]
    kept = [target for target in targets if target]
    return Pointer.of(kept) if len({target.base for target in kept}) == len(targets) else None


def _stepped(machine: Machine, target: Target, op: Op, operand: Int, bits: int) -> Target | None:
    guard, base, (offset,) = target
    assert isinstance(base, InBuffer)
    encoding, known = base.encoding or Encoding(), operand.known
    if known is not None and (step := encoding.after(op, known, bits, base.in_window)):
        return Target(guard, replace(base, encoding=step[0]), (binary(Op.ADD, offset, step[1]),))
    if op not in (Op.ADD, Op.SUB) or not encoding.is_descriptor:
        return None
    units = retype(wrap(Scalar(bits, signed=True), operand.unwrapped or operand), WIDE)
    moved = binary(op, offset, binary(Op.MUL, units, constant(1 << encoding.shift)))
    return Target(guard, base, (machine.out.small(moved),))


def low_half(machine: Machine, pointer: Pointer) -> Pointer | None:
    """A cast to 32 bits, if it still is an encoded address."""
    bases = [base for base in pointer.parts if isinstance(base, InBuffer)]
    is_small = all(base.in_window or (base.encoding and base.encoding.is_masked) for base in bases)
    if is_small and not any(base.encoding and base.encoding.fields >> 32 for base in bases):
        return pointer if machine.pointers.is_shared(pointer) else None
    return encode(machine, "BitAnd", pointer, constant((1 << 32) - 1), 64) if is_small else None
