"""The addresses and the barrier of a cluster, and the wait for the previous grid."""

from collections.abc import Iterator
from dataclasses import replace

from cuq_lsp.kernel.expr import ZERO, Binary, Const, Expr, Op, rank_in_cluster
from cuq_lsp.kernel.program import Space
from cuq_lsp.kernel.stmt import (
    Assume,
    AwaitPrevious,
    Because,
    ClusterArrive,
    ClusterWait,
    Order,
    Scope,
    Strong,
)
from cuq_lsp.lower.ptx.frame import Frame, not_modelled, operands_of
from cuq_lsp.lower.ptx.host import Address, NotModelled
from cuq_lsp.lower.ptx.qualifiers import Qualifiers
from cuq_lsp.lower.ptx.syntax import Instruction, Operand
from cuq_lsp.lower.ptx.types import U32, Type

# An address that `mapa` gives lies in a buffer of its own, whose offsets hold the rank as the hardware's do.
RANK_STRIDE = 1 << 24
# Libraries clear the rank's lowest bit to name the first block of a pair, and some round down to a word too.
PAIR_MASKS = {(1 << 32) - RANK_STRIDE - unit: unit for unit in (1, 8)}


def rank_and_offset(mapped: Expr) -> tuple[Expr, Expr]:
    """An index a little below zero stays with its block."""
    rank = Binary(Op.DIV, Binary(Op.ADD, mapped, Const(RANK_STRIDE // 2)), Const(RANK_STRIDE))
    return rank, Binary(Op.SUB, mapped, Binary(Op.MUL, rank, Const(RANK_STRIDE)))


def cluster_size(frame: Frame) -> int:
    if frame.host.cluster is None:
        raise NotModelled("a cluster whose size is not stated (write `// cuq: cluster = 2`, with its size)")
    return frame.host.cluster


def owner_of(frame: Frame, address: Address) -> tuple[Expr, Address]:
    """How many blocks after the thread's own it lies, and the same place in the thread's own block."""
    if address.buffer not in frame.host.mapped:
        return ZERO, address
    rank, offset = rank_and_offset(address.offset)
    distance = Binary(Op.SUB, rank, rank_in_cluster(cluster_size(frame)))
    return distance, Address(frame.host.mapped[address.buffer], offset, address.in_window)


def rank_holding(frame: Frame, address: Address) -> Expr:
    return Binary(Op.ADD, rank_in_cluster(cluster_size(frame)), owner_of(frame, address)[0])


def in_block(frame: Frame, address: Address, rank: Expr) -> Address:
    _, own = owner_of(frame, address)
    if cluster_size(frame) == 1 and rank == ZERO:
        return own
    offset = Binary(Op.ADD, own.offset, Binary(Op.MUL, rank, Const(RANK_STRIDE)))
    return Address(frame.host.mapping(own.buffer), offset, address.in_window)


def each_in_mask(frame: Frame, mask: Operand) -> Iterator[int]:
    """What is made for a rank runs only if the mask of a multicast has it."""
    blocks = frame.hold(frame.number(mask, Type("b", 16)))
    inside = Binary(Op.LT, blocks, Const(1 << cluster_size(frame)))
    frame.statements.append(Assume(frame.host.site("a multicast beyond its cluster"), inside, Because.BOUNDS))
    for rank in range(cluster_size(frame)):
        with frame.when(Binary(Op.AND, Binary(Op.SHR, blocks, Const(rank)), Const(1))):
            yield rank


def first_of_pair(frame: Frame, instruction: Instruction) -> Address | None:
    """The result of an `and` of a shared address with one of `PAIR_MASKS`."""
    if instruction.mnemonic != "and.b32" or len(instruction.operands) != 3:
        return None
    _, source, mask = instruction.operands
    unit, address = PAIR_MASKS.get((frame.constant(mask) or 0) % (1 << 32)), frame.address(source)
    if not (unit and address and address.in_window and frame.host.cluster) or address.encoding:
        return None
    rank = Binary(Op.MUL, Binary(Op.DIV, rank_holding(frame, address), Const(2)), Const(2))
    excess = Binary(Op.MOD, Binary(Op.ADD, address.offset, _skew(frame, address, unit)), Const(unit))
    return in_block(frame, replace(address, offset=Binary(Op.SUB, address.offset, excess)), rank)


def _skew(frame: Frame, address: Address, boundary: int) -> Expr:
    return frame.host.misalignment(owner_of(frame, address)[1].buffer, boundary)


def map_address(frame: Frame, instruction: Instruction) -> None:
    target, source, rank = operands_of(instruction, 3)
    frame.write(target, in_block(frame, _shared(frame, instruction, source), frame.number(rank, U32)))


def rank_of(frame: Frame, instruction: Instruction) -> None:
    target, source = operands_of(instruction, 2)
    frame.write(target, rank_holding(frame, _shared(frame, instruction, source)))


def barrier(frame: Frame, instruction: Instruction) -> None:
    operands_of(instruction, 0)
    cluster_size(frame)
    qualifiers = Qualifiers(instruction)
    if qualifiers.has("arrive"):
        order = Order(qualifiers.take(("release", "relaxed")) or "release")
        frame.operate(instruction, "cluster arrival", ClusterArrive(Strong(order, Scope.GPU)))
    elif qualifiers.has("wait"):
        qualifiers.has("acquire")
        frame.operate(instruction, "cluster wait", ClusterWait())
    else:
        raise not_modelled(instruction)
    qualifiers.finish("cluster", "aligned")


def grid_dependency(frame: Frame, instruction: Instruction) -> None:
    """To let the next grid start orders nothing."""
    if instruction.qualifiers == ["wait"]:
        frame.operate(instruction, "wait for the previous grid", AwaitPrevious())
    elif instruction.qualifiers != ["launch_dependents"]:
        raise not_modelled(instruction)


def _shared(frame: Frame, instruction: Instruction, operand: Operand) -> Address:
    address = frame.value(operand, Type("u", 64))
    if not isinstance(address, Address) or frame.host.buffer(address.buffer).space is not Space.SHARED:
        raise not_modelled(instruction, " at an address that could not be traced to shared memory")
    return address
