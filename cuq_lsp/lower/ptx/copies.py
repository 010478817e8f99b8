"""`cp.async`, bulk copies and their groups."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from cuq_lsp.kernel.expr import ZERO, Binary, Const, Expr, Op, Select, Var
from cuq_lsp.kernel.stmt import (
    Assign,
    Assume,
    Because,
    Commit,
    Drain,
    Load,
    Order,
    Queue,
    Scope,
    Store,
    Strong,
    Unsupported,
    Update,
)
from cuq_lsp.lower.ptx.addresses import OF_CLUSTER, SPACES, access_at, advanced, located
from cuq_lsp.lower.ptx.arithmetic import depending_on
from cuq_lsp.lower.ptx.clusters import cluster_size, each_in_mask, in_block, owner_of, rank_holding
from cuq_lsp.lower.ptx.control import counting
from cuq_lsp.lower.ptx.frame import Frame, not_modelled, operands_of
from cuq_lsp.lower.ptx.gates import gate_at, signal
from cuq_lsp.lower.ptx.host import Address
from cuq_lsp.lower.ptx.qualifiers import Qualifiers
from cuq_lsp.lower.ptx.syntax import Instruction, Operand
from cuq_lsp.lower.ptx.tensors import box_of
from cuq_lsp.lower.ptx.types import PREDICATE, U32, type_named, types_among

PIECE = 16  # bytes, of which a bulk copy's size and addresses are multiples

_BOX_ALIGNMENT = 128  # in shared memory
_CACHE_HINT = "L2::cache_hint"
_PREFETCHES = ("L2::64B", "L2::128B", "L2::256B")
_AXES = {f"{count}d": count for count in range(1, 6)}
_ENDINGS = {"mbarrier::complete_tx::bytes": Queue.BULK_LOADS, "bulk_group": Queue.BULK_STORES}
_REDUCTIONS = ("add", "min", "max", "inc", "dec", "and", "or", "xor")
_COPY, _BULK, _REDUCTION = "asynchronous copy", "bulk copy", "bulk reduction"


def copy(frame: Frame, instruction: Instruction) -> None:
    qualifiers = Qualifiers(instruction)
    if not qualifiers.has("async"):
        raise not_modelled(instruction)
    is_bulk = qualifiers.has("bulk")
    if action := qualifiers.take(("commit_group", "wait_group", "wait_all")):
        reads_only = is_bulk and qualifiers.has("read")
        group(frame, instruction, action, Queue.BULK_STORES if is_bulk else Queue.COPIES, reads_only)
    elif is_bulk and qualifiers.has("prefetch"):
        if not qualifiers.has("tensor"):
            _prefetch(frame, instruction)
        return
    elif is_bulk:
        _bulk(frame, instruction, qualifiers)
    elif qualifiers.has("mbarrier") and qualifiers.has("arrive"):
        _arrive_when_done(frame, instruction, qualifiers)
    else:
        _small(frame, instruction, qualifiers)
    qualifiers.finish()


def group(
    frame: Frame, instruction: Instruction, action: str, queue: Queue, reads_only: bool = False
) -> None:
    """`action` is `commit_group`, `wait_group` or `wait_all`."""
    operands = operands_of(instruction, action == "wait_group")
    pending = frame.constant(operands[0]) if operands else 0
    if pending is None or pending < 0:
        raise not_modelled(instruction, " for a number of groups that is not a constant")
    if action != "wait_group":
        frame.operate(instruction, "commit of a group", Commit(queue))
    if action != "commit_group":
        frame.operate(instruction, "wait for a group", Drain(queue, pending, reads_only))


def _small(frame: Frame, instruction: Instruction, qualifiers: Qualifiers) -> None:
    to_space, from_space = qualifiers.take(("shared", "shared::cta")), qualifiers.take(["global"])
    operands = instruction.operands[: -1 if qualifiers.has(_CACHE_HINT) else None]
    width = frame.constant(operands[2]) if len(operands) in (3, 4) else None
    qualifiers.take(_PREFETCHES)
    if not (qualifiers.take(("ca", "cg")) and to_space and from_space) or width not in (4, 8, 16):
        raise not_modelled(instruction)
    to, source = (
        located(frame, instruction, *each) for each in zip(operands, (to_space, from_space), strict=False)
    )
    if len(operands) == 3:
        value = _read(frame, instruction, _COPY, source, width, Queue.COPIES)
    else:
        value = _read_some(frame, instruction, source, width, _bytes_read(frame, operands[3], width))
    _write(frame, instruction, _COPY, to, width, Queue.COPIES, value)


def _prefetch(frame: Frame, instruction: Instruction) -> None:
    """It is no access. The read is there for `bounds` to report, if the start or the end is misaligned."""
    memory, size, *_ = operands_of(instruction, 2 + (_CACHE_HINT in instruction.qualifiers))
    start = located(frame, instruction, memory, "global")
    for edge in (start, advanced(start, frame.number(size, U32))):
        with frame.when(Binary(Op.MOD, edge.offset, Const(PIECE))):
            frame.result(
                partial(Load, frame.site(instruction, "prefetch"), access=access_at(frame, edge, 1, PIECE))
            )


def _bytes_read(frame: Frame, operand: Operand, width: int) -> Expr:
    """A predicate says to ignore the source."""
    if frame.is_predicate(operand):
        return Select(frame.number(operand, PREDICATE), ZERO, Const(width))
    return frame.number(operand, U32)


def _read_some(frame: Frame, instruction: Instruction, source: Address, width: int, size: Expr) -> Var:
    """Zeroes fill the rest."""
    fits = Binary(Op.LE, size, Const(width))
    frame.statements.append(
        Assume(frame.host.site("a copy that reads more than its size"), fits, Because.BOUNDS)
    )
    value = frame.hold(ZERO)
    with frame.when(Binary(Op.EQ, size, Const(width))):
        whole = _read(frame, instruction, _COPY, source, width, Queue.COPIES)
        frame.statements.append(Assign(value.index, whole))
    is_partial = Binary(Op.BOTH, Binary(Op.LT, ZERO, size), Binary(Op.LT, size, Const(width)))
    with frame.when(is_partial):
        first = access_at(frame, source, 1, width, Queue.COPIES)  # so that its alignment is checked
        frame.result(partial(Load, frame.site(instruction, _COPY), access=first))
        with counting(frame, size) as at:
            byte = _read(frame, instruction, _COPY, advanced(source, at), 1, Queue.COPIES)
            shifted = Binary(Op.SHL, byte, Binary(Op.MUL, at, Const(8)))
            frame.statements.append(Assign(value.index, Binary(Op.ADD, value, shifted)))
    return value


def _arrive_when_done(frame: Frame, instruction: Instruction, qualifiers: Qualifiers) -> None:
    qualifiers.has("b64")
    gate = gate_at(frame, instruction, operands_of(instruction, 1)[0], qualifiers.take(SPACES))
    arrive = partial(signal, frame, instruction, "mbarrier arrival after copies", gate)
    if qualifiers.has("noinc"):
        arrive(Strong(Order.RELEASE, Scope.CTA), Const(1), after=Queue.COPIES)
    else:  # a byte that is owed holds the phase open, as one more pending arrival would
        arrive(Strong(Order.RELAXED, Scope.CTA), ZERO, Const(1))
        arrive(Strong(Order.RELEASE, Scope.CTA), ZERO, Const(-1), Queue.COPIES)


def _bulk(frame: Frame, instruction: Instruction, qualifiers: Qualifiers) -> None:
    is_tensor, axes = qualifiers.has("tensor"), qualifiers.take(_AXES)
    to_space, from_space = qualifiers.take(SPACES), qualifiers.take(SPACES)
    queue = _ENDINGS.get(qualifiers.take(_ENDINGS))
    is_multicast, has_hint = qualifiers.has("multicast::cluster"), qualifiers.has(_CACHE_HINT)
    in_pair = qualifiers.take(("cta_group::1", "cta_group::2")) == "cta_group::2"
    loads = queue is Queue.BULK_LOADS
    qualifiers.has("tile")
    if not (to_space and from_space and queue) or loads == (to_space == "global") or is_tensor != bool(axes):
        raise not_modelled(instruction)
    to, source, *rest = operands_of(instruction, 3 - is_tensor + loads + is_multicast + has_hint)
    size: Expr
    element = 0
    if is_tensor:
        shared = located(frame, instruction, *((to, to_space) if loads else (source, from_space)))
        length, element, in_tensor = box_of(
            frame, instruction, source if loads else to, _AXES[axes], shared.buffer if loads else None
        )
        _trap_if_misaligned(frame, instruction, shared)
        size, start, read_at = Const(length), shared, in_tensor if loads else partial(advanced, shared)
    else:
        size, start = frame.hold(frame.number(rest.pop(0), U32)), located(frame, instruction, to, to_space)
        read_at = partial(advanced, located(frame, instruction, source, from_space))
        with frame.when(Binary(Op.MOD, size, Const(PIECE))):  # so that `bounds` reports it as misaligned
            _read(frame, instruction, _BULK, read_at(Binary(Op.SUB, size, Const(PIECE))), PIECE, queue)

    def transfer(destination: Address) -> None:
        with counting(frame, Binary(Op.DIV, size, Const(PIECE))) as piece:
            at = Binary(Op.MUL, piece, Const(PIECE))
            value = _read(frame, instruction, _BULK, read_at(at), PIECE, queue)
            place = in_tensor(at) if is_tensor and not loads else advanced(destination, at)
            _write(frame, instruction, _BULK, place, PIECE, queue, value)

    def combine(destination: Address) -> None:
        """Element by element, atomically. What comes of two elements is not followed."""
        width = _reduced_width(instruction, qualifiers, element)
        place = in_tensor if is_tensor else partial(advanced, destination)
        atomically = partial(replace, strong=Strong(Order.RELAXED, Scope.GPU))
        with frame.when(size):  # so that the alignment of both starts is checked
            to_first, from_first = (
                access_at(frame, at(ZERO), width, PIECE, queue) for at in (place, read_at)
            )
            for first in (from_first, atomically(to_first)):
                frame.result(partial(Load, frame.site(instruction, _REDUCTION), access=first))
        with counting(frame, Binary(Op.DIV, size, Const(width))) as index:
            at = Binary(Op.MUL, index, Const(width))
            value = _read(frame, instruction, _REDUCTION, read_at(at), width, queue)
            access = atomically(access_at(frame, place(at), width, width, queue))
            results = (frame.arbitrary("the result of a bulk reduction", 8 * width) for _ in range(2))
            new, site = depending_on([value], *results), frame.site(instruction, _REDUCTION)
            frame.result(partial(Update, site, access=access, value=new, reduction=True))

    move = combine if qualifiers.has("reduce") else transfer
    if loads:
        land(frame, instruction, start, size, move, rest[0], rest[1] if is_multicast else None, in_pair)
    else:
        move(start)


def _trap_if_misaligned(frame: Frame, instruction: Instruction, box: Address) -> None:
    """The read is there for `bounds` to report."""
    _, own = owner_of(frame, box)
    start = Binary(Op.ADD, own.offset, frame.host.misalignment(own.buffer, _BOX_ALIGNMENT))
    with frame.when(Binary(Op.MOD, start, Const(_BOX_ALIGNMENT))):
        access = access_at(frame, own, PIECE, _BOX_ALIGNMENT)
        frame.result(partial(Load, frame.site(instruction, "tensor copy"), access=access))
        frame.statements.append(Assume(frame.site(instruction, "trap"), ZERO, Because.PANIC))


def _reduced_width(instruction: Instruction, qualifiers: Qualifiers, of_box: int) -> int:
    type_ = next(iter(types_among(instruction.qualifiers)), None)
    if not (qualifiers.take(_REDUCTIONS) and (type_ or of_box)):
        raise not_modelled(instruction)
    qualifiers.has("noftz")
    qualifiers.take([name for name in instruction.qualifiers if type_named(name)])
    return type_.bits // 8 if type_ else of_box


def land(
    frame: Frame,
    instruction: Instruction,
    to: Address,
    size: Expr,
    transfer: Callable[[Address], None],
    barrier: Operand,
    mask: Operand | None = None,
    in_pair: bool = False,
) -> None:
    """Fills shared memory and tells an mbarrier: with a mask, for each block of that.

    In a pair of blocks, the one to be told is the one whose rank has the parity of the mbarrier's.
    """
    gate = gate_at(frame, instruction, barrier, OF_CLUSTER)

    def deliver(destination: Address, told: Address) -> None:
        transfer(destination)
        strong, change = Strong(Order.RELEASE, Scope.GPU), Binary(Op.SUB, ZERO, size)
        signal(frame, instruction, "end of a bulk copy", told, strong, ZERO, change, Queue.BULK_LOADS)

    if mask is None:
        _keep_together(frame, to, gate, 1 + in_pair)
        deliver(to, gate)
        return
    parity = Binary(Op.MOD, rank_holding(frame, gate), Const(2))
    for rank in each_in_mask(frame, mask):
        told = Binary(Op.ADD, Const(rank & ~1), parity) if in_pair else Const(rank)
        deliver(in_block(frame, to, Const(rank)), in_block(frame, gate, told))


def _keep_together(frame: Frame, to: Address, gate: Address, blocks: int) -> None:
    """The mbarrier has to be in the block that is filled or, with 2 `blocks`, in its pair."""
    mapped = [each.buffer in frame.host.mapped for each in (to, gate)]
    if blocks == 1 and mapped[0] != mapped[1]:
        frame.host.doubt("a bulk copy's mbarrier may not be in the block that it fills")
    elif any(mapped) and cluster_size(frame) > blocks:
        filled, told = (Binary(Op.DIV, rank_holding(frame, each), Const(blocks)) for each in (to, gate))
        with frame.when(Binary(Op.NE, filled, told)):
            reason = "a bulk copy whose mbarrier may not be in the block that it fills"
            frame.statements.append(Unsupported(frame.host.site(reason)))


def _read(
    frame: Frame, instruction: Instruction, operation: str, at: Address, width: int, queue: Queue
) -> Var:
    access = access_at(frame, at, width, width, queue)
    return frame.result(partial(Load, frame.site(instruction, operation), access=access))


def _write(
    frame: Frame, instruction: Instruction, operation: str, at: Address, width: int, queue: Queue, value: Expr
) -> None:
    access = access_at(frame, at, width, width, queue)
    frame.statements.append(Store(frame.site(instruction, operation), access, value))
