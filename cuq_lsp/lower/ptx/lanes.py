"""A thread's place in its warp."""

from cuq_lsp.kernel.expr import RANK, Binary, Const, Expr, Op, Select, Wrap
from cuq_lsp.kernel.program import WARP_SIZE

SHUFFLE_MODES = ("up", "down", "bfly", "idx")

LANE = Binary(Op.MOD, RANK, Const(WARP_SIZE))

_OWN_BIT = Binary(Op.SHL, Const(1), LANE)
_NEXT_BIT = Binary(Op.MUL, _OWN_BIT, Const(2))
LANE_MASKS: dict[str, Expr] = {
    "eq": _OWN_BIT,
    "lt": Binary(Op.SUB, _OWN_BIT, Const(1)),
    "le": Binary(Op.SUB, _NEXT_BIT, Const(1)),
    "ge": Binary(Op.SUB, Const(1 << WARP_SIZE), _OWN_BIT),
    "gt": Binary(Op.SUB, Const(1 << WARP_SIZE), _NEXT_BIT),
}


def shuffle_source(mode: str, operand: Expr, control: Expr) -> tuple[Expr, Expr]:
    """The lane that `shfl.sync` reads, and whether the one asked for was in range.

    `control` packs a clamp (bits 0 to 4) and a mask that splits the warp into segments (bits 8 to 12).
    """
    operand, clamp = Wrap(5, False, operand), Wrap(5, False, control)
    segment_mask = Wrap(5, False, Binary(Op.SHR, control, Const(8)))
    within = Binary(Op.SUB, Const(WARP_SIZE - 1), segment_mask)
    first = Binary(Op.AND, LANE, segment_mask)
    limit = Binary(Op.ADD, first, Binary(Op.AND, clamp, within))
    asked = {
        "up": Binary(Op.SUB, LANE, operand),
        "down": Binary(Op.ADD, LANE, operand),
        "bfly": Binary(Op.XOR, LANE, operand),
        "idx": Binary(Op.ADD, first, Binary(Op.AND, operand, within)),
    }[mode]
    in_range = Binary(Op.LE, limit, asked) if mode == "up" else Binary(Op.LE, asked, limit)
    return Select(in_range, asked, LANE), in_range
