"""`tcgen05`: tensor memory, and the multiplications that accumulate there.

A shared buffer stands for tensor memory, with a byte for each column of 16 lanes. `mma` and `cp` are in the
queue that a `commit` stands for. `ld` and `st` are in that of `wgmma`, which these targets lack.
"""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from cuq_lsp.kernel.expr import RANK, ZERO, Binary, Const, Expr, Op, Select, Var, rank_in_cluster
from cuq_lsp.kernel.origin import TENSOR_LOADED
from cuq_lsp.kernel.program import WARP_SIZE, Space
from cuq_lsp.kernel.stmt import (
    Access,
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
)
from cuq_lsp.lower.ptx.addresses import OF_CLUSTER, access_at, located
from cuq_lsp.lower.ptx.clusters import cluster_size, each_in_mask, in_block
from cuq_lsp.lower.ptx.control import counting
from cuq_lsp.lower.ptx.fragments import digit, linear
from cuq_lsp.lower.ptx.frame import Frame, not_modelled, operands_of
from cuq_lsp.lower.ptx.gates import gate_at, signal
from cuq_lsp.lower.ptx.host import Address
from cuq_lsp.lower.ptx.matrices import align, elements, first_lane
from cuq_lsp.lower.ptx.qualifiers import Qualifiers
from cuq_lsp.lower.ptx.syntax import Instruction, Memory, Operand
from cuq_lsp.lower.ptx.tiles import Tile
from cuq_lsp.lower.ptx.types import U32

_COLUMNS, _BANDS, _BAND = 512, 8, 16  # a band is that many lanes
_PIECE = 8  # columns: those of A, and the least of a result
_GROUPS = {"cta_group::1": 1, "cta_group::2": 2}
_KINDS = ("kind::f16", "kind::tf32", "kind::f8f6f4", "kind::i8")
# The bands and columns of one repetition.
_SHAPES = {"32x32b": (2, 1), "16x64b": (1, 2), "16x128b": (1, 4), "16x256b": (1, 8), "16x32bx2": (1, 1)}
_REPEATS = {f"x{1 << power}": 1 << power for power in range(8)}
_COLLECTOR = re.compile(r"collector::\w+::\w+")
# Such accesses do not race with each other. A plain write of their thread says who may issue them.
_IN_PIPELINE = Strong(Order.RELAXED, Scope.GPU)
_ALLOCATED, _IS_LOADING = range(2)  # lasting registers
_MULTIPLICATION = "matrix multiplication"


def tcgen05(frame: Frame, instruction: Instruction) -> None:
    qualifiers = Qualifiers(instruction)
    action = _ACTIONS.get(qualifiers.take(instruction.qualifiers[:1]))
    if action is None:
        raise not_modelled(instruction)
    action(_Operation(frame, instruction, qualifiers))
    qualifiers.finish("sync", "aligned", "b32", "b64")


class _Operation:
    def __init__(self, frame: Frame, instruction: Instruction, qualifiers: Qualifiers) -> None:
        self._frame, self._instruction, self._qualifiers = frame, instruction, qualifiers
        self._group = _GROUPS.get(qualifiers.take(_GROUPS), 1)

    def allocate(self) -> None:
        """Allocations follow each other from column 0. Each block of a pair makes its own."""
        frame, instruction = self._frame, self._instruction
        memory, columns = operands_of(instruction, 2)
        result = located(frame, instruction, memory, self._qualifiers.take(["shared::cta"]))
        if frame.host.buffer(result.buffer).space is not Space.SHARED:
            raise not_modelled(instruction, " on memory that is not known to be shared")
        align(frame, instruction, "tensor memory allocation")
        used = self._lasting(_ALLOCATED)
        with first_lane(frame):
            self._write("tensor memory allocation", access_at(frame, result, 4, 4), used)
        frame.statements.append(Assign(used.index, Binary(Op.ADD, used, frame.number(columns, U32))))
        with frame.when(Binary(Op.LT, Const(_COLUMNS), used)):
            reason = f"an allocation that may block, as tensor memory has only {_COLUMNS} columns"
            frame.statements.append(Unsupported(frame.host.site(reason)))

    def free(self) -> None:
        frame, instruction = self._frame, self._instruction
        address, count = operands_of(instruction, 2)
        start, columns = digit(frame.number(address, U32), 1, 1 << 16), frame.constant(count)
        if columns is None or not 0 < columns <= _COLUMNS:
            raise not_modelled(instruction, " for a number of columns that is not a constant")
        align(frame, instruction, "tensor memory release")
        with first_lane(frame), counting(frame, Const(_BANDS)) as band:
            self._write("tensor memory release", access_at(frame, self._cell(band, start), columns, 1))
        used = self._lasting(_ALLOCATED)
        is_last = Binary(Op.EQ, Binary(Op.ADD, start, Const(columns)), used)  # a gap is not used again
        frame.statements.append(Assign(used.index, Select(is_last, start, used)))

    def relinquish(self) -> None:
        align(self._frame, self._instruction, "end of tensor memory allocations")

    def fence(self) -> None:
        """The order that it gives is assumed, since libraries leave it out."""

    def transfer(self, loads: bool) -> None:
        """`ld` and `st`. A warp reaches only its own quarter of the lanes."""
        frame, instruction, qualifiers = self._frame, self._instruction, self._qualifiers
        shape, repeats = qualifiers.take(_SHAPES), _REPEATS.get(qualifiers.take(_REPEATS))
        if not (shape and repeats):
            raise not_modelled(instruction, ", which is not valid")
        first, *rest, last = operands_of(instruction, 2 + (shape == "16x32bx2"))
        registers, (memory, *split) = (first, (*rest, last)) if loads else (last, (first, *rest))
        bands, columns = _SHAPES[shape]
        columns *= repeats * (2 if qualifiers.take(("pack::16b", "unpack::16b")) else 1)
        lane, column = self._named(memory)
        operation = "tensor memory load" if loads else "tensor memory store"
        align(frame, instruction, operation)
        quarter = digit(RANK, WARP_SIZE, 4)
        is_own = Binary(Op.EQ, Binary(Op.DIV, lane, Const(WARP_SIZE)), quarter)
        frame.statements.append(
            Assume(frame.host.site("an access to another warp's tensor memory"), is_own, Because.BOUNDS)
        )
        top = linear((2, quarter), (2 - bands, digit(lane, _BAND, 2)))
        halves = [ZERO, *(frame.number(each, U32) for each in split)]
        with first_lane(frame):
            for band, half in ((band, half) for band in range(bands) for half in halves):
                cell = self._cell(Binary(Op.ADD, top, Const(band)), Binary(Op.ADD, column, half))
                access = access_at(frame, cell, columns, 1, Queue.MATRIX)
                (self._read if loads else self._write)(operation, access)
        if loads:
            frame.statements.append(Assign(self._lasting(_IS_LOADING).index, Const(1)))
            frame.write_in_flight(instruction, TENSOR_LOADED, elements(registers))
        else:
            frame.use(registers)

    def wait(self, loads: bool) -> None:
        """A drain of the stores would cover the loads too."""
        frame, instruction, is_loading = self._frame, self._instruction, self._lasting(_IS_LOADING)
        align(frame, instruction, "wait for tensor memory")
        if loads:
            frame.statements.append(Assign(is_loading.index, ZERO))
        else:
            with frame.when(is_loading):
                reason = "a `tcgen05.wait::st` while a `tcgen05.ld` may be in flight"
                frame.statements.append(Unsupported(frame.host.site(reason)))
        frame.operate(instruction, "commit of a group", Commit(Queue.MATRIX))
        frame.operate(instruction, "wait for tensor memory", Drain(Queue.MATRIX, 0, reads_only=loads))

    def commit(self) -> None:
        """It releases what the thread has done so far, and owes the phase a byte until the queue is done."""
        frame, instruction, qualifiers = self._frame, self._instruction, self._qualifiers
        memory, *mask = operands_of(instruction, 1 + qualifiers.has("multicast::cluster"))
        gate = gate_at(frame, instruction, memory, qualifiers.take([OF_CLUSTER]))
        qualifiers.has("mbarrier::arrive::one")
        targets = (
            (in_block(frame, gate, Const(rank)) for rank in each_in_mask(frame, *mask)) if mask else [gate]
        )
        for target in targets:
            arrive = partial(signal, frame, instruction, "mbarrier arrival after multiplications", target)
            arrive(Strong(Order.RELEASE, Scope.GPU), Const(1), Const(1))
            arrive(Strong(Order.RELEASE, Scope.GPU), ZERO, Const(-1), Queue.TENSOR)

    def copy(self) -> None:
        memory, descriptor = operands_of(self._instruction, 2)
        if not self._qualifiers.has("128x256b"):
            raise not_modelled(self._instruction)
        tile = Tile.named(self._frame, self._instruction, descriptor, Queue.TENSOR, _BANDS * _BAND, False)
        self._issue(memory, _PIECE)
        for rank in self._ranks():
            replace(tile, rank=rank).read()
            self._sweep(self._write, "copy to tensor memory", memory, _PIECE, False, rank)

    def multiply(self) -> None:
        frame, instruction, qualifiers = self._frame, self._instruction, self._qualifiers
        is_stationary, kind = qualifiers.has("ws"), qualifiers.take(_KINDS)
        qualifiers.take([*filter(_COLLECTOR.fullmatch, instruction.qualifiers)])
        if not kind or len(instruction.operands) < 5 or qualifiers.has("sp"):
            raise not_modelled(instruction)
        result, a, b, described = instruction.operands[:4]
        fields = frame.constant(described)
        if fields is None:
            raise not_modelled(instruction, " with an instruction descriptor that is not a constant")
        height, width = (fields >> 24 & 0x1F) * 16 // self._group, (fields >> 17 & 0x3F) * 8
        flips = [bool(fields >> at & 1) for at in (15, 16)]
        is_halved = height == 64 and self._group == 1 and not is_stationary  # it uses every other band
        columns = width if is_halved else width * height // (_BANDS * _BAND)
        is_usual = height in (32, 64, 128) and columns > 0 and columns % _PIECE == 0
        if not is_usual or fields >> 30 or fields & 4 or (any(flips) and kind != "kind::f16"):
            raise not_modelled(instruction, " with a shape or layout that is not modelled")
        tile = partial(Tile.named, frame, instruction, queue=Queue.TENSOR)
        tiles = [tile(b, rows=width // self._group, is_transposed=flips[1])]
        tiles += [] if isinstance(a, Memory) else [tile(a, rows=height, is_transposed=flips[0])]
        self._issue(result, columns)
        for rank in self._ranks():
            for each in tiles:
                replace(each, rank=rank).read()
            if isinstance(a, Memory):
                self._sweep(self._read, _MULTIPLICATION, a, _PIECE, is_halved, rank)
            self._sweep(self._write, _MULTIPLICATION, result, columns, is_halved, rank)

    def _ranks(self) -> list[Expr | None]:
        """The thread's own block, and the other of its pair."""
        if self._group == 1:
            return [None]
        own = rank_in_cluster(cluster_size(self._frame))
        return [None, linear((1, own), (-2, digit(own, 1, 2)), (1, Const(1)))]

    def _issue(self, memory: Operand, columns: int) -> None:
        """Only operations that threads issue in some order form a pipeline."""
        frame = self._frame
        buffer = frame.host.tensor_memory("tensor memory pipeline", _COLUMNS)
        self._write("issue", access_at(frame, Address(buffer, self._named(memory)[1]), columns, 1))

    def _sweep(
        self,
        act: Callable[[str, Access], None],
        operation: str,
        memory: Operand,
        columns: int,
        is_halved: bool,
        rank: Expr | None,
    ) -> None:
        """These columns in all bands or in every other one, in pieces that are either equal or apart."""
        frame, (lane, column), bands = self._frame, self._named(memory), _BANDS // (1 + is_halved)
        straddles = Binary(Op.NE, digit(column, 1, _PIECE), ZERO)
        with counting(frame, linear((bands, Const(columns // _PIECE)), (bands, straddles))) as at:
            band = digit(at, 1, bands)
            band = linear((2, band), (1, digit(lane, _BAND, 2))) if is_halved else band
            first, piece = Binary(Op.DIV, column, Const(_PIECE)), Binary(Op.DIV, at, Const(bands))
            cell = self._cell(band, linear((_PIECE, first), (_PIECE, piece)))
            cell = cell if rank is None else in_block(frame, cell, rank)
            act(operation, replace(access_at(frame, cell, _PIECE, 1, Queue.TENSOR), strong=_IN_PIPELINE))

    def _named(self, memory: Operand) -> tuple[Expr, Expr]:
        """The lane and the column."""
        if not isinstance(memory, Memory):
            raise not_modelled(self._instruction, ", which is not valid")
        address = Binary(Op.ADD, self._frame.number(memory.base, U32), Const(memory.displacement))
        held = self._frame.hold(address)
        return digit(held, 1 << 16, 1 << 16), digit(held, 1, 1 << 16)

    def _cell(self, band: Expr, column: Expr) -> Address:
        return Address(self._buffer(), self._frame.hold(linear((_COLUMNS, band), (1, column))))

    def _buffer(self) -> int:
        return self._frame.host.tensor_memory("tensor memory", _BANDS * _COLUMNS)

    def _lasting(self, position: int) -> Var:
        return Var(self._frame.host.lasting_register(self._buffer(), position))

    def _read(self, operation: str, access: Access) -> None:
        self._frame.result(partial(Load, self._frame.site(self._instruction, operation), access=access))

    def _write(self, operation: str, access: Access, value: Expr = ZERO) -> None:
        self._frame.statements.append(Store(self._frame.site(self._instruction, operation), access, value))


_ACTIONS: dict[str, Callable[[_Operation], None]] = {
    "alloc": _Operation.allocate,
    "dealloc": _Operation.free,
    "relinquish_alloc_permit": _Operation.relinquish,
    **dict.fromkeys(("fence::before_thread_sync", "fence::after_thread_sync"), _Operation.fence),
    "ld": partial(_Operation.transfer, loads=True),
    "st": partial(_Operation.transfer, loads=False),
    "wait::ld": partial(_Operation.wait, loads=True),
    "wait::st": partial(_Operation.wait, loads=False),
    "commit": _Operation.commit,
    "cp": _Operation.copy,
    "mma": _Operation.multiply,
}
