"""The matrices in shared memory that descriptors name (PTX ISA, "Canonical Layouts")."""

from dataclasses import dataclass, replace
from functools import partial

from cuq_lsp.kernel.expr import Binary, Const, Expr, Op
from cuq_lsp.kernel.stmt import Load, Queue
from cuq_lsp.lower.ptx.addresses import access_at
from cuq_lsp.lower.ptx.clusters import in_block
from cuq_lsp.lower.ptx.control import counting
from cuq_lsp.lower.ptx.fragments import ROW_BYTES, ROWS, digit, linear
from cuq_lsp.lower.ptx.frame import Frame, not_modelled
from cuq_lsp.lower.ptx.host import Address
from cuq_lsp.lower.ptx.syntax import Instruction, Operand

DEPTH = 32  # bytes of each row that one dense instruction multiplies

_CORE = ROWS * ROW_BYTES
_SPANS = {0: ROW_BYTES, 2: 128, 4: 64, 6: 32}  # by the top three bits, the bytes that a swizzle shuffles
_UNFOLLOWED = 0b1111 << 49  # a base offset, or an absolute leading dimension
_OPERATION = "matrix read"


@dataclass(frozen=True)
class Tile:
    """`rows` along M or N, each `DEPTH` bytes along K. A transposed one has elements of 16 bits."""

    frame: Frame
    instruction: Instruction
    queue: Queue
    start: Address
    rows: int
    is_transposed: bool
    span: int
    leading: int
    stride: int
    rank: Expr | None = None  # of the block that holds it, if that is not the thread's own

    @staticmethod
    def named(
        frame: Frame,
        instruction: Instruction,
        descriptor: Operand,
        queue: Queue,
        rows: int,
        is_transposed: bool,
    ) -> "Tile":
        address = frame.address(descriptor)
        encoding = address.encoding if address else None
        is_small = address and address.in_window and (frame.host.cluster or 1) == 1  # or it holds a rank
        if not (address and encoding and encoding.is_descriptor and (is_small or encoding.is_masked)):
            raise not_modelled(instruction, " with a descriptor that could not be traced to a shared array")
        fields = encoding.fields
        span = _SPANS.get(fields >> 61 & (6 if queue is Queue.MATRIX else 7))
        if span is None or fields & _UNFOLLOWED or address.buffer in frame.host.mapped:
            raise not_modelled(instruction, " with a descriptor whose layout is not modelled")
        leading, stride = ((fields >> at & 0x3FFF) * ROW_BYTES for at in (16, 32))
        start = Address(address.buffer, frame.hold(address.offset))
        return Tile(frame, instruction, queue, start, rows, is_transposed, span, leading, stride)

    def read(self) -> None:
        """All of it: in cores of 8 x 16 bytes, or in the 16 bytes that a swizzle keeps together."""
        groups, is_swizzled = self.rows // ROWS, self.span > ROW_BYTES
        with counting(self.frame, Const(2 * (self.rows if is_swizzled else groups))) as piece:
            half, rest = digit(piece, 1, 2), Binary(Op.DIV, piece, Const(2))
            if is_swizzled and self.is_transposed:
                row, depth = (
                    linear((ROWS, Binary(Op.DIV, piece, Const(16)))),
                    linear((2, digit(piece, 1, 16))),
                )
                self._load(self._swizzled(row, depth), ROW_BYTES)
            elif is_swizzled:
                self._load(self._swizzled(rest, linear((ROW_BYTES, half))), ROW_BYTES)
            elif (self.leading, self.stride) == (_CORE, 2 * _CORE):
                self._load(self._beyond_start((_CORE, piece)), _CORE)
            else:
                self._load(self._beyond_start((self.stride, rest), (self.leading, half)), _CORE)

    def read_row(self, row: Expr) -> list[Expr]:
        width = 2 if self.is_transposed else ROW_BYTES
        place = self._swizzled if self.span > ROW_BYTES else self._unswizzled
        return [self._load(place(row, Const(depth)), width) for depth in range(0, DEPTH, width)]

    def _unswizzled(self, row: Expr, depth: Expr) -> Expr:
        """The offset of a row's byte along K."""
        outer, inner = (digit(depth, 2, ROWS), linear((2, digit(row, 1, ROWS))))
        if not self.is_transposed:
            outer, inner = digit(row, 1, ROWS), digit(depth, 1, ROW_BYTES)
        core = (self.stride, Binary(Op.DIV, row, Const(ROWS))), (self.leading, digit(depth, ROW_BYTES, 2))
        return self._beyond_start(*core, (ROW_BYTES, outer), (1, inner))

    def _swizzled(self, row: Expr, depth: Expr) -> Expr:
        """Bits 7 and up of the address flip those from 4 on."""
        span = self.span
        across: tuple[tuple[int, Expr], ...]
        if self.is_transposed:
            along = (self.leading, Binary(Op.DIV, row, Const(span // 2))), (2, digit(row, 1, span // 2))
            across = (self.stride, digit(depth, ROW_BYTES, 2)), (span, digit(depth, 2, ROWS))
        else:
            along = (self.stride, Binary(Op.DIV, row, Const(ROWS))), (span, digit(row, 1, ROWS))
            across = ((1, depth),)
        skew = self.frame.host.misalignment(self.start.buffer, ROWS * span)
        first = Binary(Op.MOD, Binary(Op.ADD, self.start.offset, skew), Const(ROWS * span))
        address, chunks = self.frame.hold(linear((1, first), *along, *across)), span // ROW_BYTES
        chunk = digit(address, ROW_BYTES, chunks)
        flipped = Binary(Op.MOD, Binary(Op.XOR, chunk, digit(address, _CORE, chunks)), Const(chunks))
        return self._beyond_start(*along, *across, (ROW_BYTES, flipped), (-ROW_BYTES, chunk))

    def _beyond_start(self, *terms: tuple[int, Expr]) -> Expr:
        return linear((1, self.start.offset), *terms)

    def _load(self, offset: Expr, width: int) -> Expr:
        frame = self.frame
        place = replace(self.start, offset=frame.hold(offset))
        place = place if self.rank is None else in_block(frame, place, self.rank)
        access = access_at(frame, place, width, min(width, ROW_BYTES), self.queue)
        return frame.result(partial(Load, frame.site(self.instruction, _OPERATION), access=access))
