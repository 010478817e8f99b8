"""Whether a warp mask names a lane, as a linear condition. Mirrors `coq/Proof/Masks.v`."""

from cuq_lsp.kernel.expr import Op
from cuq_lsp.kernel.program import WARP_SIZE
from cuq_lsp.prove.arith.terms import SELECT, Term, WrapTo


def has_lane(mask: Term, lane: Term) -> Term:
    """Linear for the usual ways to write a mask."""
    make = mask.table.make
    if isinstance(mask.head, int):
        lowest = _log2(mask.head & -mask.head)
        count = _log2((mask.head >> lowest) + 1)
        if mask.head == ((1 << count) - 1) << lowest:
            return (make(lowest) <= lane) & (lane < lowest + count)
    elif mask.head is SELECT:
        test, then, otherwise = mask.operands
        return make(SELECT, test, has_lane(then, lane), has_lane(otherwise, lane))
    elif mask.head is Op.SHL:
        return (make(0) <= lane) & has_lane(mask.operands[0], lane - mask.operands[1])
    elif mask.head == WrapTo(WARP_SIZE, False):
        return (lane < WARP_SIZE) & has_lane(mask.operands[0], lane)
    return (make(0) <= lane) & (mask.apply(Op.SHR, lane) % 2).eq(1)


def names_every_lane(mask: Term) -> bool:
    return mask.head == (1 << WARP_SIZE) - 1


def _log2(value: int) -> int:
    return value.bit_length() - 1 if value > 0 else 0
