"""Cluster launch control, by which a cluster takes over the work of one that has not started."""

from cuq_lsp.kernel.expr import Binary, Const, Expr, Op, Wrap
from cuq_lsp.kernel.stmt import Choice, Queue, Store
from cuq_lsp.lower.ptx.addresses import OF_CLUSTER, access_at, located
from cuq_lsp.lower.ptx.clusters import cluster_size
from cuq_lsp.lower.ptx.copies import PIECE, land
from cuq_lsp.lower.ptx.frame import Frame, not_modelled, operands_of
from cuq_lsp.lower.ptx.host import Address
from cuq_lsp.lower.ptx.qualifiers import Qualifiers
from cuq_lsp.lower.ptx.syntax import Instruction, Vector
from cuq_lsp.lower.ptx.types import Type

_RESPONSE = Type("b", 8 * PIECE)
# A response is opaque, so any layout will do in which 0 is a failure.
_FIELDS = {
    "is_canceled": (96, 1),
    **{f"get_first_ctaid::{axis}": (32 * at, 32) for at, axis in enumerate("xyz")},
}


def launch_control(frame: Frame, instruction: Instruction) -> None:
    """Any response is taken to be possible, and a witness has only requests that fail."""
    qualifiers = Qualifiers(instruction)
    if qualifiers.has("try_cancel"):
        _request(frame, instruction, qualifiers.has("multicast::cluster::all"))
        qualifiers.finish("async", "shared::cta", "mbarrier::complete_tx::bytes", "b128")
        return
    target, source = operands_of(instruction, 2)
    response = frame.hold(frame.number(source, _RESPONSE))
    if field := qualifiers.take(_FIELDS):
        frame.write(target, _field(response, field))
    elif isinstance(target, Vector) and qualifiers.has("get_first_ctaid"):
        for element, axis in zip(target.elements, "xyz", strict=False):
            frame.write(element, _field(response, f"get_first_ctaid::{axis}"))
    else:
        raise not_modelled(instruction)
    qualifiers.finish("query_cancel", "pred", "v4", "b32", "b128")


def _field(response: Expr, name: str) -> Expr:
    start, bits = _FIELDS[name]
    return Wrap(bits, False, Binary(Op.SHR, response, Const(start)))


def _request(frame: Frame, instruction: Instruction, to_all: bool) -> None:
    memory, barrier = operands_of(instruction, 2)
    site = frame.site(instruction, "whether a cluster is cancelled")
    response = frame.result(lambda register: Choice(site, register, _RESPONSE.bits))

    def transfer(to: Address) -> None:
        access = access_at(frame, to, PIECE, PIECE, Queue.BULK_LOADS)
        frame.statements.append(
            Store(frame.site(instruction, "response to a cancellation"), access, response)
        )

    mask = (1 << cluster_size(frame)) - 1 if to_all else None
    land(
        frame,
        instruction,
        located(frame, instruction, memory, OF_CLUSTER),
        Const(PIECE),
        transfer,
        barrier,
        mask,
    )
