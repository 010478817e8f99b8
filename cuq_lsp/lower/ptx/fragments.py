"""Which lanes a matrix instruction takes each result from, as shuffles. Only `init` needs to know.

A ragged tile has rows that nobody wrote and results that nobody stores, so no coarser account would do.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce

from cuq_lsp.kernel.expr import ZERO, Binary, Const, Expr, Op, Select, Wrap
from cuq_lsp.kernel.program import EVERY_LANE
from cuq_lsp.kernel.stmt import Collective, Meet
from cuq_lsp.lower.ptx.frame import Frame
from cuq_lsp.lower.ptx.lanes import LANE
from cuq_lsp.lower.ptx.syntax import Instruction

ROW_BYTES, ROWS = 16, 8  # of one 8 x 8 matrix


def linear(*terms: tuple[int, Expr]) -> Expr:
    products: list[Expr] = [Binary(Op.MUL, value, Const(factor)) for factor, value in terms]
    return reduce(partial(Binary, Op.ADD), products)


def digit(value: Expr, unit: int, base: int) -> Expr:
    return Binary(Op.MOD, Binary(Op.DIV, value, Const(unit)), Const(base))


# Four neighbouring lanes hold one row of a fragment.
GROUP, IN_GROUP = digit(LANE, 4, 8), digit(LANE, 1, 4)


def piece_bytes(transposed: bool) -> int:
    """How much of a row stays together."""
    return 2 if transposed else 4


def joined(values: Sequence[Expr]) -> Expr:
    """Undefined if one of them is."""
    return reduce(partial(Binary, Op.XOR), values) if values else ZERO


class Lanes:
    def __init__(self, frame: Frame, instruction: Instruction) -> None:
        self._frame, self._instruction = frame, instruction

    def from_rows(self, row: Sequence[Expr], transposed: bool) -> list[Expr]:
        """The four registers of `ldmatrix`, given the pieces of the row that each lane names."""
        if not transposed:
            return self._exchange(
                row, digit(LANE, 8, 4), IN_GROUP, lambda slot: linear((8, slot), (1, GROUP))
            )

        def naming(slot: Expr) -> Expr:
            return linear((8, digit(slot, 2, 4)), (2, IN_GROUP), (1, digit(slot, 1, 2)))

        halves = self._exchange(row, _TRANSPOSED_SLOT, GROUP, naming)
        return [
            linear((1, low), (1 << 16, high)) for low, high in zip(halves[::2], halves[1::2], strict=True)
        ]

    def to_rows(self, registers: Sequence[Expr], transposed: bool) -> list[Expr]:
        """The inverse, for `stmatrix`."""
        held = [*registers, *[ZERO] * (4 - len(registers))]
        if not transposed:
            row = digit(LANE, 1, 8)
            return self._exchange(
                held, IN_GROUP, digit(LANE, 8, 4), lambda piece: linear((4, row), (1, piece))
            )
        halves = [digit(each, unit, 1 << 16) for each in held for unit in (1, 1 << 16)]
        pair = digit(LANE, 2, 4)
        return self._exchange(halves, GROUP, _TRANSPOSED_SLOT, lambda piece: linear((4, piece), (1, pair)))

    def transposed(self, register: Expr) -> Expr:
        """`movmatrix`."""
        first = linear((8, IN_GROUP), (1, digit(GROUP, 2, 4)))
        words = (self._shuffled(register, Binary(Op.ADD, first, Const(next_row))) for next_row in (0, 4))
        shift = linear((16, digit(GROUP, 1, 2)))
        low, high = (Wrap(16, False, Binary(Op.SHR, word, shift)) for word in words)
        return linear((1, low), (1 << 16, high))

    def whole_row(self, registers: Sequence[Expr]) -> Expr:
        """What the lane's group holds in these registers."""
        value = joined(registers)
        for distance in (1, 2):
            value = self._frame.hold(
                joined([value, self._shuffled(value, Binary(Op.XOR, LANE, Const(distance)))])
            )
        return value

    def own_columns(self, registers: Sequence[Expr]) -> list[Expr]:
        """The two columns of B that the lane's results are in. A group holds one column."""
        column, first = self.whole_row(registers), linear((8, IN_GROUP))
        return [self._shuffled(column, Binary(Op.ADD, first, Const(next_one))) for next_one in (0, 4)]

    def _exchange(
        self, held: Sequence[Expr], giving: Expr, taking: Expr, partner: Callable[[Expr], Expr]
    ) -> list[Expr]:
        """Each lane takes value i from lane `partner(i)`, whose `giving` is i and which holds it at `taking`.

        The two positions add up to the number of the round, so that a lane offers one value in each.
        """
        count = len(held)

        def rotated(start: int, op: Op, by: Expr) -> Expr:
            return Binary(Op.MOD, Binary(op, Const(start + count), by), Const(count))

        received = [
            self._shuffled(
                _chosen(held, rotated(turn, Op.SUB, giving)), partner(rotated(turn, Op.SUB, taking))
            )
            for turn in range(count)
        ]
        return [_chosen(received, rotated(position, Op.ADD, taking)) for position in range(count)]

    def _shuffled(self, value: Expr, lane: Expr) -> Expr:
        site = self._frame.site(self._instruction, "matrix instruction")
        return self._frame.result(
            lambda target: Meet(site, EVERY_LANE, Collective.SHUFFLE, target, value, lane)
        )


# Under `.trans`, the half of a register that the lane's row goes to.
_TRANSPOSED_SLOT = linear((2, digit(LANE, 8, 4)), (1, digit(LANE, 1, 2)))


def _chosen(values: Sequence[Expr], position: Expr) -> Expr:
    result = values[-1]
    for at, value in enumerate(values[:-1]):
        result = Select(Binary(Op.EQ, position, Const(at)), value, result)
    return result
