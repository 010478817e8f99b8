"""`ldmatrix`, `stmatrix`, `movmatrix` and `mma`, which a whole warp runs together."""

import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext

from cuq_lsp.kernel.expr import ZERO, Binary, Const, Expr, Op
from cuq_lsp.kernel.program import EVERY_LANE, WARP_SIZE, Space
from cuq_lsp.kernel.stmt import Access, Collective, Load, Meet, Store
from cuq_lsp.lower.ptx.addresses import access_at, advanced, located
from cuq_lsp.lower.ptx.arithmetic import depending_on
from cuq_lsp.lower.ptx.fragments import ROW_BYTES, ROWS, Lanes, piece_bytes
from cuq_lsp.lower.ptx.frame import Frame, not_modelled, operands_of
from cuq_lsp.lower.ptx.lanes import LANE
from cuq_lsp.lower.ptx.qualifiers import Qualifiers
from cuq_lsp.lower.ptx.syntax import Instruction, Operand, Vector
from cuq_lsp.lower.ptx.types import U32, Type

_COUNTS = {"x1": 1, "x2": 2, "x4": 4}
_ROWS = {"m8n8": ROWS, "m8n16": ROWS, "m16n8": ROWS, "m16n16": 2 * ROWS}  # that lanes name, of one matrix
_ELEMENTS = ("b16", "b8", "b8x16", "b6x16_p32", "b4x16_p64")
_DENSE_SHAPE = re.compile(r"m(8|16)n8k\d+")
_UNFOLLOWED = ", whose results `init` does not follow to their lanes"


def align(frame: Frame, instruction: Instruction, operation: str, agreed: Expr = ZERO) -> None:
    """`assume/warpgroups.py` checks that the threads of a warpgroup have the same `agreed`."""
    if not {"sync", "aligned"} <= {*instruction.qualifiers}:
        raise not_modelled(instruction, ", which is not valid")
    site = frame.site(instruction, operation)
    frame.statements.append(Meet(site, EVERY_LANE, Collective.ALIGNED, offer=agreed))


def first_lane(frame: Frame) -> AbstractContextManager[None]:
    """What a warp does as one, this lane does for it."""
    return frame.when(Binary(Op.EQ, LANE, ZERO))


def elements(operand: Operand) -> Sequence[Operand]:
    return operand.elements if isinstance(operand, Vector) else (operand,)


def computed_from(frame: Frame, what: str, sources: Sequence[Expr], bits: int) -> Expr:
    """An arbitrary result. For `init`, it is undefined if one of the sources is."""
    result = frame.arbitrary(what, bits)
    return frame.hold(depending_on(sources, result, frame.arbitrary(what, bits))) if sources else result


def load(frame: Frame, instruction: Instruction) -> None:
    targets, memory = operands_of(instruction, 2)
    rows = _Rows(frame, instruction, memory, len(elements(targets)), "matrix load")
    pieces = [frame.hold(ZERO) for _ in range(rows.pieces)]
    with rows.named() as accesses:
        for piece, access in zip(pieces, accesses, strict=True):
            frame.statements.append(Load(frame.site(instruction, "matrix load"), piece.index, access))
    values = (
        Lanes(frame, instruction).from_rows(pieces, rows.transposed) if frame.host.shows_operands else None
    )
    for position, target in enumerate(elements(targets)):
        frame.write(target, values[position] if values else frame.arbitrary("what `ldmatrix` loads", 32))


def store(frame: Frame, instruction: Instruction) -> None:
    memory, sources = operands_of(instruction, 2)
    rows = _Rows(frame, instruction, memory, len(elements(sources)), "matrix store")
    frame.use(sources)
    if frame.host.shows_operands:
        registers = [frame.number(each, U32) for each in elements(sources)]
        pieces = Lanes(frame, instruction).to_rows(registers, rows.transposed)
    else:
        pieces = [frame.arbitrary("what `stmatrix` stores", 8 * ROW_BYTES)]
    with rows.named() as accesses:
        for piece, access in zip(pieces, accesses, strict=True):
            frame.statements.append(Store(frame.site(instruction, "matrix store"), access, piece))


def move(frame: Frame, instruction: Instruction) -> None:
    target, source = operands_of(instruction, 2)
    align(frame, instruction, "matrix transposition")
    frame.use(source)
    if frame.host.shows_operands:
        frame.write(target, Lanes(frame, instruction).transposed(frame.number(source, U32)))
    else:
        frame.write(target, frame.arbitrary("the result of `movmatrix`", 32))


def multiply(frame: Frame, instruction: Instruction) -> None:
    """It touches only registers."""
    if len(instruction.operands) < 4:
        raise not_modelled(instruction, f" with {len(instruction.operands)} operands")
    align(frame, instruction, "matrix multiplication")
    frame.use(*instruction.operands[1:])
    targets, bits = elements(instruction.operands[0]), 64 if "f64" in instruction.qualifiers else 32
    sources = _sources(frame, instruction, bits) if frame.host.shows_operands else [[]] * len(targets)
    results = [computed_from(frame, "the result of `mma`", each, bits) for each in sources]
    for target, result in zip(targets, results, strict=True):
        frame.write(target, result)


def _sources(frame: Frame, instruction: Instruction, bits: int) -> list[list[Expr]]:
    """For each register of the result: its row of A, its columns of B, and its addend."""
    qualifiers, type_ = instruction.qualifiers, Type("b", bits)
    shape = next(filter(None, map(_DENSE_SHAPE.fullmatch, qualifiers)), None)
    is_split = "m8n8k4" in qualifiers and bits == 32  # four products side by side
    if shape is None or is_split or len(instruction.operands) != 4:
        raise not_modelled(instruction, _UNFOLLOWED)
    a, b, c = ([frame.number(each, type_) for each in elements(whole)] for whole in instruction.operands[1:])
    count, halves, lanes = (
        len(elements(instruction.operands[0])),
        int(shape[1]) // 8,
        Lanes(frame, instruction),
    )
    if len(c) != count or count not in (halves, 2 * halves):
        raise not_modelled(instruction, _UNFOLLOWED)
    rows, columns = [lanes.whole_row(a[half::halves]) for half in range(halves)], lanes.own_columns(b)
    if count == halves:  # two numbers to a register
        return [[row, *columns, addend] for row, addend in zip(rows, c, strict=True)]
    return [[rows[at // 2], columns[at % 2], addend] for at, addend in enumerate(c)]


class _Rows:
    """The rows of shared memory that the first lanes name. Making one emits the meeting."""

    def __init__(
        self, frame: Frame, instruction: Instruction, memory: Operand, registers: int, operation: str
    ) -> None:
        qualifiers = Qualifiers(instruction)
        shape, count = qualifiers.take(_ROWS), qualifiers.take(_COUNTS)
        space, self.transposed = qualifiers.take(("shared", "shared::cta")), qualifiers.has("trans")
        qualifiers.finish("sync", "aligned", *_ELEMENTS)
        self._count = _ROWS.get(shape, 0) * _COUNTS.get(count, 0)
        if self._count != ROWS * registers or self._count > WARP_SIZE:
            raise not_modelled(instruction, ", which is not valid")
        if frame.host.shows_operands and shape != "m8n8":
            raise not_modelled(instruction, _UNFOLLOWED)
        self._frame, self._start = frame, located(frame, instruction, memory, space)
        if frame.host.buffer(self._start.buffer).space is not Space.SHARED:
            raise not_modelled(instruction, " on memory that is not known to be shared")
        self._width = piece_bytes(self.transposed) if frame.host.shows_operands else ROW_BYTES
        self.pieces = ROW_BYTES // self._width
        align(frame, instruction, operation)

    @contextmanager
    def named(self) -> Iterator[list[Access]]:
        """What is made meanwhile runs in the lanes that name a row, and is given its pieces."""
        frame, width = self._frame, self._width
        with (
            frame.when(Binary(Op.LT, LANE, Const(self._count))) if self._count < WARP_SIZE else nullcontext()
        ):
            starts = range(0, ROW_BYTES, width)
            yield [access_at(frame, advanced(self._start, Const(at)), width, width) for at in starts]
