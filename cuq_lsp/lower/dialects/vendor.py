"""Handlers that the tables of cuda-oxide and Rust-CUDA share."""

from cuq_lsp.kernel.expr import Binary, BitCount, Const, Count, Op
from cuq_lsp.kernel.program import WARP_SIZE
from cuq_lsp.kernel.stmt import Collective, Order, Scope, Strong
from cuq_lsp.lower.interpreter.assembly import inline_ptx
from cuq_lsp.lower.interpreter.primitive import Call, Handler
from cuq_lsp.lower.ptx.lanes import LANE, shuffle_source
from cuq_lsp.lower.values.arithmetic import compare
from cuq_lsp.lower.values.model import INDEXED, U32, Value, record

SHUFFLES = ("idx", "up", "down", "bfly")  # in the order in which NVVM numbers them


def as_ptx(template: str) -> Handler:
    """A call that means this PTX. `$0` is its result, and `$1`, `$2` and so on are its arguments."""

    def handler(call: Call) -> Value | None:
        outputs = {0: call.result} if "$0" in template else {}
        return inline_ptx(call.machine, template, dict(enumerate(call.args, 1)), outputs).get(0)

    return handler


def fence(scope: Scope) -> Handler:
    return lambda call: call.fence(Strong(Order.SC, scope), "membar." + ("cta", "gl", "sys")[scope])


def shuffle(mode: str) -> Handler:
    """Takes a mask, a value of any width and a lane or distance, and spans the whole warp."""

    def handler(call: Call) -> Value:
        lane, _ = shuffle_source(mode, call.bits(2), Const(0 if mode == "up" else WARP_SIZE - 1))
        received = call.meet(
            "shuffle", f"shfl.sync.{mode}", call.bits(0), Collective.SHUFFLE, call.bits(1), lane
        )
        return call.returning(received, 0, call.result_kind.highest)

    return handler


def elect(call: Call) -> Value:
    """Gives the leader's lane and whether that is this one. The lowest lane present is chosen."""
    present = call.meet("election", "elect.sync", call.bits(0), Collective.BALLOT, Const(1))
    up_to_lowest = Binary(Op.XOR, present, Binary(Op.SUB, present, Const(1)))
    leader = call.out.computed(Binary(Op.SUB, Count(BitCount.LENGTH, up_to_lowest), Const(1)), U32, INDEXED)
    return record(leader, compare(Op.EQ, leader, call.out.computed(LANE, U32, INDEXED)))
