"""`wgmma`, which four warps run together. `lower/accumulators.py` judges its use of registers."""

import re
from collections.abc import Sequence

from cuq_lsp.kernel.expr import RANK, ZERO, Binary, Const, Expr, Op, Select
from cuq_lsp.kernel.origin import ACCUMULATOR, MATRIX_FENCE, MULTIPLICAND
from cuq_lsp.kernel.program import WARP_SIZE
from cuq_lsp.kernel.stmt import If, Queue
from cuq_lsp.lower.ptx.copies import group
from cuq_lsp.lower.ptx.fragments import GROUP, IN_GROUP, ROWS, Lanes, digit, joined, linear
from cuq_lsp.lower.ptx.frame import Frame, not_modelled, operands_of
from cuq_lsp.lower.ptx.matrices import align, computed_from, elements, first_lane
from cuq_lsp.lower.ptx.syntax import Instruction, Operand, Vector
from cuq_lsp.lower.ptx.tiles import Tile
from cuq_lsp.lower.ptx.types import PREDICATE, U32

_SHAPE = re.compile(r"m64n(\d+)k(8|16|32|256)")
_HEIGHT, _WIDEST = 64, 256


def wgmma(frame: Frame, instruction: Instruction) -> None:
    action = instruction.qualifiers[0] if instruction.qualifiers else ""
    if action == "fence":
        operands_of(instruction, 0)
        align(frame, instruction, MATRIX_FENCE)
    elif action in ("commit_group", "wait_group"):
        align(frame, instruction, f"`wgmma.{action}`")
        group(frame, instruction, action, Queue.MATRIX)
    elif action == "mma_async" and "sp" not in instruction.qualifiers:
        _multiply(frame, instruction)
    else:
        raise not_modelled(instruction)


def _multiply(frame: Frame, instruction: Instruction) -> None:
    shape = next(filter(None, map(_SHAPE.fullmatch, instruction.qualifiers)), None)
    width = int(shape[1]) if shape else 0
    if not shape or len(instruction.operands) < 4 or width not in range(ROWS, _WIDEST + 1, ROWS):
        raise not_modelled(instruction, ", which is not valid")
    whole, a, b, accumulates, *options = instruction.operands
    targets, is_in_registers = elements(whole), isinstance(a, Vector)
    flips = (
        [frame.constant(each) for each in options[2:]] if shape[2] == "16" else [0] * (2 - is_in_registers)
    )
    if len(targets) not in (width // 2, width // 4) or len(flips) != 2 - is_in_registers or None in flips:
        raise not_modelled(instruction, ", which is not valid")
    left = (
        None if is_in_registers else Tile.named(frame, instruction, a, Queue.MATRIX, _HEIGHT, bool(flips[0]))
    )
    right = Tile.named(frame, instruction, b, Queue.MATRIX, width, bool(flips[-1]))
    starts = linear((1, right.start.offset), (1 << 32, left.start.offset if left else ZERO))
    align(frame, instruction, "matrix multiplication", starts)
    if frame.host.shows_operands:
        results = _from_own_rows(frame, instruction, left or elements(a), right, targets, accumulates)
        for target, result in zip(targets, results, strict=True):
            frame.write(target, result)
    else:
        with first_lane(frame):
            for tile in filter(None, (left, right)):
                tile.read()
        _mark(frame, instruction, ACCUMULATOR, targets)
        _mark(frame, instruction, MULTIPLICAND, elements(a) if is_in_registers else ())
        frame.write_in_flight(instruction, ACCUMULATOR, targets)


def _mark(frame: Frame, instruction: Instruction, role: str, operands: Sequence[Operand]) -> None:
    """An empty branch on each register says what it is to the instruction."""
    site = frame.site(instruction, role)
    frame.statements += [If(site, frame.number(operand, U32), ()) for operand in operands]


def _from_own_rows(
    frame: Frame,
    instruction: Instruction,
    left: Tile | Sequence[Operand],
    right: Tile,
    targets: Sequence[Operand],
    accumulates: Operand,
) -> list[Expr]:
    """For `init`, each thread reads the two rows of A and the columns of B that its results come from."""
    if isinstance(left, Tile):
        top = linear((2 * ROWS, digit(RANK, WARP_SIZE, 4)), (1, GROUP))
        rows = [joined(left.read_row(Binary(Op.ADD, top, Const(below)))) for below in (0, ROWS)]
    else:
        held, lanes = [frame.number(each, U32) for each in left], Lanes(frame, instruction)
        rows = [lanes.whole_row(held[half::2]) for half in range(2)]
    rows = [frame.hold(row) for row in rows]
    sources: list[list[Expr]] = []
    for first in range(0, right.rows, ROWS):
        places = (linear((2, IN_GROUP), (1, Const(first + beside))) for beside in (0, 1))
        columns: list[Expr] = [frame.hold(joined(right.read_row(place))) for place in places]
        is_packed = len(targets) == right.rows // 4
        sources += [[row, *each] for row in rows for each in ([columns] if is_packed else zip(columns))]
    keeps = frame.number(accumulates, PREDICATE)
    return [
        computed_from(
            frame, "the result of `wgmma`", [*each, Select(keeps, frame.number(addend, U32), ZERO)], 32
        )
        for each, addend in zip(sources, targets, strict=True)
    ]
