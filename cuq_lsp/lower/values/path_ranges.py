"""What the branches and assumptions on a path say about its expressions."""

from cuq_lsp.kernel.expr import Binary, Expr, Op
from cuq_lsp.lower.values.arithmetic import clip, negate
from cuq_lsp.lower.values.model import BOOL, Int, constant

_REMEMBERED = 96


class PathRanges:
    """Ranges by expression. They stay true because a register changes only where its loop repeats."""

    def __init__(self, ranges: dict[Expr, tuple[int, int]] | None = None) -> None:
        self._ranges = ranges or {}

    def copy(self) -> "PathRanges":
        return PathRanges(self._ranges.copy())

    @staticmethod
    def common(paths: list["PathRanges"]) -> "PathRanges":
        first, *others = (path._ranges for path in paths)
        for other in others:
            first = {
                expr: (min(low, found[0]), max(high, found[1]))
                for expr, (low, high) in first.items()
                if (found := other.get(expr))
            }
        return PathRanges(first)

    def narrow(self, value: Int) -> Int:
        found = None if value.low == value.high else self._ranges.get(value.expr)
        if found is None:
            return value
        return (
            constant(found[0], BOOL) if value.kind == BOOL and found[0] == found[1] else clip(value, *found)
        )

    def least_difference(self, left: Int, right: Int) -> int | None:
        """A lower bound on `left - right`, if a comparison of the two gave one."""
        if self._ranges.get(Binary(Op.LT, right.expr, left.expr)) == (1, 1):
            return 1
        return 0 if self._ranges.get(Binary(Op.LE, right.expr, left.expr)) == (1, 1) else None

    def learn(self, condition: Int) -> None:
        if condition.sides and isinstance(condition.expr, Binary):
            op, (left, right) = condition.expr.op, condition.sides
            if op is Op.BOTH:
                self.learn(left)
                self.learn(right)
                return
            self._relate(op, self.narrow(left), self.narrow(right))
        self._bound(condition, 1, 1)
        self._bound(negate(condition), 0, 0)
        while len(self._ranges) > _REMEMBERED:
            del self._ranges[next(iter(self._ranges))]

    def _relate(self, op: Op, left: Int, right: Int) -> None:
        if op in (Op.LT, Op.LE):
            gap = int(op is Op.LT)
            self._bound(left, left.low, right.high - gap)
            self._bound(right, left.low + gap, right.high)
        elif op is Op.EQ:
            self._bound(left, right.low, right.high)
        elif op is Op.NE and right.known is not None:
            self._bound(left, left.low + (left.low == right.known), left.high - (left.high == right.known))

    def _bound(self, value: Int, low: int, high: int) -> None:
        low, high = max(low, value.low), min(high, value.high)
        if low <= high and (low, high) != (value.low, value.high):
            self._ranges[value.expr] = (low, high)
