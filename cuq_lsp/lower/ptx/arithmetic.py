"""Instructions that touch only registers. Those not followed exactly give arbitrary values."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce

from cuq_lsp.kernel.expr import Binary, BitCount, Const, Count, Expr, Float, FloatOp, Op, Select, Wrap
from cuq_lsp.kernel.program import Space
from cuq_lsp.lower.ptx.clusters import first_of_pair
from cuq_lsp.lower.ptx.descriptors import encode
from cuq_lsp.lower.ptx.frame import Frame, not_modelled, parts_of
from cuq_lsp.lower.ptx.host import Address, Value
from cuq_lsp.lower.ptx.syntax import Instruction, Name, Operand, Vector
from cuq_lsp.lower.ptx.types import PREDICATE, U32, Type, type_named, types_among

PURE = frozenset(
    """abs add addc and bfe bfi bfind bmsk brev clz cnot copysign cos createpolicy cvt cvta div dp2a dp4a ex2
    fma fns isspacep lg2 lop3 mad mad24 madc max min mov mul mul24 neg not or popc prmt rcp rem rsqrt sad selp
    set setp shf shl shr sin slct sqrt sub subc szext tanh testp vabsdiff vabsdiff2 vabsdiff4 vadd vadd2 vadd4
    vavrg2 vavrg4 vmad vmax vmax2 vmax4 vmin vmin2 vmin4 vset vset2 vset4 vshl vshr vsub vsub2 vsub4 xor
    """.split()  # noqa: SIM905
)

_INTEGER = {
    "add": Op.ADD,
    "sub": Op.SUB,
    "div": Op.QUOT,
    "rem": Op.REM,
    "min": Op.MIN,
    "max": Op.MAX,
    "and": Op.AND,
    "or": Op.OR,
    "xor": Op.XOR,
}
_FLOAT = {
    op.value: op for op in (FloatOp.ADD, FloatOp.SUB, FloatOp.MUL, FloatOp.DIV, FloatOp.MIN, FloatOp.MAX)
}
_UNARY: dict[str, Callable[[Expr, int], Expr]] = {
    "neg": lambda x, _: Binary(Op.SUB, Const(0), x),
    "abs": lambda x, _: Binary(Op.MAX, x, Binary(Op.SUB, Const(0), x)),
    "not": lambda x, bits: Binary(Op.SUB, Const((1 << bits) - 1), x),
    "cnot": lambda x, _: Binary(Op.EQ, x, Const(0)),
    "popc": lambda x, _: Count(BitCount.ONES, x),
    "clz": lambda x, bits: Binary(Op.SUB, Const(bits), Count(BitCount.LENGTH, x)),
}
# The operator, and whether its operands are swapped.
_RELATIONS = {
    "eq": (Op.EQ, False),
    "ne": (Op.NE, False),
    **dict.fromkeys(("lt", "lo"), (Op.LT, False)),
    **dict.fromkeys(("le", "ls"), (Op.LE, False)),
    **dict.fromkeys(("gt", "hi"), (Op.LT, True)),
    **dict.fromkeys(("ge", "hs"), (Op.LE, True)),
}
_FLOAT_RELATIONS = {Op.EQ: FloatOp.EQ, Op.LT: FloatOp.LT, Op.LE: FloatOp.LE}
_WINDOWS = {"global", "shared", "shared::cta", "shared::cluster", "local", "to"}


def compute(frame: Frame, instruction: Instruction) -> None:
    if not instruction.operands:
        raise not_modelled(instruction, " with no operands")
    target = instruction.operands[0]
    value = None
    if isinstance(target, Name):
        value = encode(frame, instruction) or first_of_pair(frame, instruction) or _exact(frame, instruction)
    if value is not None:
        frame.write(target, value)
    elif not _unpack(frame, instruction):
        what, sources = f"the result of `{instruction.mnemonic}`", instruction.operands[1:]
        results = [frame.arbitrary(what) for _ in parts_of(target)]
        frame.use(*sources)
        operands = list(map(frame.hold, frame.registers_in(sources))) if frame.host.shows_operands else []
        for part, result in zip(parts_of(target), results, strict=True):
            frame.write(part, depending_on(operands, result, frame.arbitrary(what)) if operands else result)


def depending_on(operands: Sequence[Expr], one: Expr, other: Expr) -> Expr:
    """Either of two arbitrary values, as the operands choose: it is undefined if one of them is."""
    # Starting from an arbitrary value keeps equal operands from cancelling.
    return Select(reduce(partial(Binary, Op.XOR), operands, one), one, other) if operands else one


def _exact(frame: Frame, instruction: Instruction) -> Value | None:
    types = types_among(instruction.qualifiers)
    if not types:
        return None
    type_, sources = types[-1], instruction.operands[1:]
    modifiers = [name for name in instruction.qualifiers if not type_named(name)]
    match instruction.opcode, modifiers, sources:
        case "mov", [], [Vector(elements)]:
            return _pack(frame, type_, elements)
        case "mov", [], [source]:
            return frame.value(source, type_)
        case "cvta", _, [source] if _WINDOWS.issuperset(modifiers):
            address, in_window = frame.value(source, type_), "to" in modifiers and "global" not in modifiers
            return replace(address, in_window=in_window) if isinstance(address, Address) else None
        case "cvt", [], [source] if all(each.is_integer for each in types):
            value = frame.value(source, type_)
            bits = min(each.bits for each in types)
            if isinstance(value, Address) and bits >= _width(frame, value):
                return replace(value, in_window=value.in_window or bits == 32)
            return types[0].view(frame.number(source, type_))
        case "selp", [], [then, otherwise, condition]:
            one, other = frame.address(then), frame.address(otherwise)
            if one and other and one == replace(other, offset=one.offset):
                return replace(
                    one, offset=Select(frame.number(condition, PREDICATE), one.offset, other.offset)
                )
            arms = frame.number(then, type_), frame.number(otherwise, type_)
            return Select(frame.number(condition, PREDICATE), *arms)
        case "setp", [relation], [left, right] if relation in _RELATIONS:
            return _compare(relation, type_, frame.number(left, type_), frame.number(right, type_))
        case "mul", [], _ if type_.kind == "f":  # without `.rn`, ptxas may fuse it with an addition
            return None
        case opcode, [] | ["rn"], [left, right] if type_.kind == "f" and opcode in _FLOAT:
            return Float(_FLOAT[opcode], type_.bits, frame.number(left, type_), frame.number(right, type_))
    if type_.is_integer or type_ == PREDICATE:
        return _integer(frame, instruction.opcode, modifiers, type_, sources)
    return None


def _integer(
    frame: Frame, opcode: str, modifiers: list[str], type_: Type, sources: tuple[Operand, ...]
) -> Value | None:
    match opcode, modifiers, sources:
        case "add" | "sub", [], [left, right]:
            return _sum(_INTEGER[opcode], type_, frame.value(left, type_), frame.value(right, type_))
        case "mul" | "mad", ["lo" | "hi" | "wide" as half], [left, right, *addend]:
            product = Binary(Op.MUL, frame.number(left, type_), frame.number(right, type_))
            result = Type(type_.kind, 2 * type_.bits) if half == "wide" else type_
            kept = result.view(Binary(Op.SHR, product, Const(type_.bits)) if half == "hi" else product)
            return _sum(Op.ADD, result, kept, frame.value(addend[0], result)) if addend else kept
        case "shl" | "shr", [], [left, right]:
            distance = Binary(Op.MIN, frame.number(right, U32), Const(type_.bits))
            return type_.view(
                Binary(Op.SHL if opcode == "shl" else Op.SHR, frame.number(left, type_), distance)
            )
        case "div" | "rem", [], [left, right]:
            divisor = frame.number(right, type_)
            quotient = Binary(_INTEGER[opcode], frame.number(left, type_), divisor)
            return type_.view(Select(divisor, quotient, frame.arbitrary("a division by zero")))
        case _, [], [left, right] if opcode in _INTEGER:
            return type_.view(Binary(_INTEGER[opcode], frame.number(left, type_), frame.number(right, type_)))
        case _, [], [source] if opcode in _UNARY:
            return type_.view(_UNARY[opcode](frame.number(source, type_), type_.bits))
    return None


def _width(frame: Frame, address: Address) -> int:
    return 64 if frame.host.buffer(address.buffer).space is Space.GLOBAL else 32


def _sum(op: Op, type_: Type, left: Value, right: Value) -> Value | None:
    if op is Op.ADD and isinstance(right, Address):
        left, right = right, left
    if isinstance(right, Address):
        return None
    if isinstance(left, Address):
        moved = Binary(op, left.offset, Wrap(type_.bits, True, right))
        return replace(left, offset=moved if type_.bits == 64 else Wrap(type_.bits, True, moved))
    return type_.view(Binary(op, left, right))


def _compare(relation: str, type_: Type, left: Expr, right: Expr) -> Expr | None:
    op, swapped = _RELATIONS[relation]
    if swapped:
        left, right = right, left
    if type_.is_integer:
        return Binary(op, left, right)
    if type_.kind == "f" and op in _FLOAT_RELATIONS:
        return Float(_FLOAT_RELATIONS[op], type_.bits, left, right)
    return None


def _pack(frame: Frame, type_: Type, elements: tuple[Operand, ...]) -> Expr:
    part = Type("b", max(type_.bits // len(elements), 1))
    packed: Expr = Const(0)
    for element in reversed(elements):
        packed = Binary(Op.ADD, Binary(Op.MUL, packed, Const(1 << part.bits)), frame.number(element, part))
    return packed


def _unpack(frame: Frame, instruction: Instruction) -> bool:
    match instruction.opcode, types_among(instruction.qualifiers), instruction.operands:
        case "mov", [type_], [Vector(elements), source]:
            whole, bits = frame.hold(frame.number(source, type_)), max(type_.bits // len(elements), 1)
            for position, element in enumerate(elements):
                frame.write(element, Wrap(bits, False, Binary(Op.SHR, whole, Const(position * bits))))
            return True
    return False
