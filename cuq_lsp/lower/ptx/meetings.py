"""Block barriers and warp operations."""

from cuq_lsp.kernel.expr import Binary, BitCount, Const, Count, Expr, Op, Select, Var
from cuq_lsp.kernel.origin import ELECTION, Attribute
from cuq_lsp.kernel.program import WARP_SIZE
from cuq_lsp.kernel.stmt import Access, Choice, Collective, Load, Meet
from cuq_lsp.lower.ptx import clusters, gates
from cuq_lsp.lower.ptx.frame import Frame, not_modelled, operands_of
from cuq_lsp.lower.ptx.lanes import LANE, LANE_MASKS, SHUFFLE_MODES, shuffle_source
from cuq_lsp.lower.ptx.syntax import Instruction, Operand, Pair
from cuq_lsp.lower.ptx.types import PREDICATE, U32, Type, types_among

_BLOCK_REDUCTIONS = {"popc": Collective.SUM, "and": Collective.AND, "or": Collective.OR}
_VOTES = {"all": Collective.AND, "any": Collective.OR, "ballot": Collective.BALLOT}
_WARP_REDUCTIONS = {
    "add": Collective.SUM,
    "min": Collective.MIN,
    "max": Collective.MAX,
    "and": Collective.AND,
    "or": Collective.OR,
    "xor": Collective.XOR,
}
_NO_LANE = Const(0)


def barrier(frame: Frame, instruction: Instruction) -> None:
    match [name for name in instruction.qualifiers if name not in ("cta", "aligned")]:
        case ["warp", "sync"]:
            mask = frame.number(operands_of(instruction, 1)[0], U32)
            frame.statements.append(Meet(frame.site(instruction, "warp barrier"), mask))
        case ["cluster", *_]:
            clusters.barrier(frame, instruction)
        case ["sync" | "arrive" as action] if len(instruction.operands) == 2:
            gates.named_barrier(frame, instruction, waits=action == "sync")
        case ["sync"] if len(instruction.operands) == 1 and frame.constant(instruction.operands[0]) != 0:
            gates.named_barrier(frame, instruction, waits=True)
        case ["sync"]:
            frame.statements.append(Meet(_block_barrier_site(frame, instruction, instruction.operands)))
        case ["red", operation, _] if operation in _BLOCK_REDUCTIONS:
            site = _block_barrier_site(frame, instruction, instruction.operands[1:-1])
            offer = frame.number(instruction.operands[-1], PREDICATE)
            collective = _BLOCK_REDUCTIONS[operation]
            result = frame.result(lambda target: Meet(site, None, collective, target, offer))
            frame.write(instruction.operands[0], result)
        case _:
            raise not_modelled(instruction)


def shuffle(frame: Frame, instruction: Instruction) -> None:
    mode, _ = _mode_and_type(instruction, SHUFFLE_MODES)
    target, *sources = operands_of(instruction, 5)
    offer, operand, control, mask = (frame.number(source, U32) for source in sources)
    lane, in_range = shuffle_source(mode, operand, control)
    received = _warp(frame, instruction, "shuffle", Collective.SHUFFLE, mask, offer, lane)
    _write_pair(frame, target, received, in_range)


def vote(frame: Frame, instruction: Instruction) -> None:
    mode, _ = _mode_and_type(instruction, (*_VOTES, "uni"))
    target, source, members = operands_of(instruction, 3)
    offer, mask = frame.number(source, PREDICATE), frame.number(members, U32)
    if mode == "uni":
        opinions = _warp(frame, instruction, "vote", Collective.OR, mask, Binary(Op.ADD, offer, Const(1)))
        frame.write(target, Binary(Op.NE, opinions, Const(3)))
    else:
        frame.write(target, _warp(frame, instruction, "vote", _VOTES[mode], mask, offer))


def match(frame: Frame, instruction: Instruction) -> None:
    mode, type_ = _mode_and_type(instruction, ("any", "all"))
    target, source, members = operands_of(instruction, 3)
    offer, mask = frame.number(source, type_), frame.number(members, U32)
    alike = _warp(frame, instruction, "match", Collective.MATCH, mask, offer)
    if mode == "any":
        frame.write(target, alike)
        return
    present = _warp(frame, instruction, "match", Collective.BALLOT, mask, Const(1))
    unanimous = Binary(Op.EQ, alike, present)
    _write_pair(frame, target, Select(unanimous, present, Const(0)), unanimous)


def reduce(frame: Frame, instruction: Instruction) -> None:
    operation, type_ = _mode_and_type(instruction, tuple(_WARP_REDUCTIONS))
    target, source, members = operands_of(instruction, 3)
    offer, mask = frame.number(source, type_), frame.number(members, U32)
    result = _warp(frame, instruction, "warp reduction", _WARP_REDUCTIONS[operation], mask, offer)
    frame.write(target, result if type_.is_integer else frame.arbitrary("a warp reduction of floats"))


def elect(frame: Frame, instruction: Instruction) -> None:
    """PTX promises only that one mask always elects the same lane, so a table of unknown bytes chooses."""
    target, members = operands_of(instruction, 2)
    if instruction.qualifiers != ["sync"] or not isinstance(target, Pair):
        raise not_modelled(instruction)
    mask = frame.hold(frame.number(members, U32))
    present = _warp(frame, instruction, ELECTION, Collective.BALLOT, mask, Const(1))
    # With room for the sum of two masks, `bounds` need not follow the bits of their union.
    entry = Access(frame.host.unspecified("lane elected for a mask", 2 << WARP_SIZE), mask, 1)
    byte = frame.result(lambda register: Load(frame.host.site(ELECTION), register, entry))
    chosen = Binary(Op.MOD, byte, Const(WARP_SIZE))
    up_to_lowest = Binary(Op.XOR, present, Binary(Op.SUB, present, Const(1)))
    lowest = Binary(Op.SUB, Count(BitCount.LENGTH, up_to_lowest), Const(1))
    leader = frame.hold(Select(Binary(Op.AND, Binary(Op.SHR, present, chosen), Const(1)), chosen, lowest))
    _write_pair(frame, target, leader, Binary(Op.EQ, leader, LANE))


def active_mask(frame: Frame, instruction: Instruction) -> None:
    [target] = operands_of(instruction, 1)
    site = frame.site(instruction, "the mask of active lanes")
    others = frame.result(lambda register: Choice(site, register, WARP_SIZE))
    frame.write(target, frame.hold(Binary(Op.OR, others, LANE_MASKS["eq"])))


def _block_barrier_site(frame: Frame, instruction: Instruction, naming: tuple[Operand, ...]) -> int:
    """`bar` is short for `barrier.aligned`."""
    if [frame.constant(operand) for operand in naming] != [0]:
        raise not_modelled(instruction, " on a named or counted barrier")
    aligned = instruction.opcode == "bar" or "aligned" in instruction.qualifiers
    return frame.site(instruction, "block barrier", Attribute.NONE if aligned else Attribute.UNALIGNED)


def _mode_and_type(instruction: Instruction, modes: tuple[str, ...]) -> tuple[str, Type]:
    """The forms without `.sync` rely on lock-step execution, and are not modelled."""
    qualifiers = instruction.qualifiers
    named, types = [name for name in qualifiers if name in modes], types_among(qualifiers)
    if "sync" not in qualifiers or len(named) != 1 or len(types) != 1:
        raise not_modelled(instruction)
    return named[0], types[0]


def _warp(
    frame: Frame,
    instruction: Instruction,
    operation: str,
    collective: Collective,
    mask: Expr,
    offer: Expr,
    lane: Expr = _NO_LANE,
) -> Var:
    site = frame.site(instruction, operation)
    return frame.result(lambda target: Meet(site, mask, collective, target, offer, lane))


def _write_pair(frame: Frame, target: Operand, value: Expr, predicate: Expr) -> None:
    if isinstance(target, Pair):
        frame.write(target.predicate, predicate)
        target = target.value
    frame.write(target, value)
