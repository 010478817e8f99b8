"""Handlers that the tables of cuda-oxide and Rust-CUDA share."""

from cuq_lsp.kernel.expr import Const
from cuq_lsp.kernel.program import WARP_SIZE
from cuq_lsp.kernel.stmt import Collective, Order, Scope, Strong
from cuq_lsp.lower.interpreter.assembly import inline_ptx
from cuq_lsp.lower.interpreter.primitive import Call, Handler
from cuq_lsp.lower.ptx.lanes import shuffle_source
from cuq_lsp.lower.values.model import Value, record
from cuq_lsp.mir.types import named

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
    """Gives the leader's lane and whether that is this one."""
    results = {0: named("u32"), 1: named("bool")}
    return record(*inline_ptx(call.machine, "elect.sync $0|$1, $2;", {2: call.args[0]}, results).values())
