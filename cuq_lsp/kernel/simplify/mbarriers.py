"""Refuses an access that may touch the word of an mbarrier, which the model keeps apart from data."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import gcd, isfinite

from cuq_lsp.base.budget import Budget
from cuq_lsp.kernel.expr import Binary, Const, Expr, Op
from cuq_lsp.kernel.intervals import Range
from cuq_lsp.kernel.origin import MBARRIER_WORD, Lowered, refusal
from cuq_lsp.kernel.program import MBARRIER_BYTES
from cuq_lsp.kernel.simplify.bounds import KnownBounds
from cuq_lsp.kernel.simplify.launch import launch_bounds
from cuq_lsp.kernel.simplify.numbering import renumbered
from cuq_lsp.kernel.simplify.paths import SymbolicPath
from cuq_lsp.kernel.simplify.propagate import Propagation
from cuq_lsp.kernel.simplify.spelling import spell
from cuq_lsp.kernel.simplify.terms import Kind, Term, atoms, plus, single, subtract
from cuq_lsp.kernel.simplify.unroll import Unroller
from cuq_lsp.kernel.stmt import If, MemoryStmt, Open, Operate, Stmt
from cuq_lsp.kernel.walk import rewrite, statements

_REASON = "an access that may touch an mbarrier"
_VARYING = (Kind.REGISTER, Kind.SPECIAL, Kind.RANK)


def apart_from_mbarriers(lowered: Lowered, budget: Budget) -> Lowered:
    """The body must be simplified. Where the two cannot be told apart, a test decides at run time."""
    body, origins = lowered.kernel.body, dict(lowered.origins)
    operations = (stmt.operation for stmt in statements(body) if isinstance(stmt, Operate))
    buffers = {each.buffer for each in operations if isinstance(each, Open)}
    beside = {
        stmt.site
        for stmt in statements(body)
        if isinstance(stmt, MemoryStmt) and stmt.access.buffer in buffers
        if origins[stmt.site].operation != MBARRIER_WORD
    }
    if not beside:
        return lowered
    bounds, unroller = launch_bounds(lowered.kernel), Unroller(lowered.kernel.buffers, allowance=0)
    first = Propagation(body, bounds, {}, unroller, budget)
    survey = _Survey(first.run(), bounds, first.loop_ranges, unroller, budget)
    survey.accesses, survey.words = defaultdict(list), defaultdict(list)
    survey.run()

    def guarded(stmt: Stmt) -> Iterator[Stmt]:
        if isinstance(stmt, MemoryStmt) and stmt.site in beside:
            words, places = survey.words[stmt.access.buffer], survey.accesses[stmt.site]
            near = (word for word in words if not all(word.avoids(place) for place in places))
            for test in dict.fromkeys(word.overlaps(stmt.access.offset, stmt.access.width) for word in near):
                yield If(stmt.site, test, (refusal(origins, stmt.site, _REASON),))
        yield stmt

    return renumbered(
        replace(lowered, kernel=replace(lowered.kernel, body=rewrite(body, guarded)), origins=origins)
    )


@dataclass(frozen=True)
class _Place:
    """Bytes at `fixed + moving`, where the first is the same for every thread at every time."""

    fixed: Term
    moving: Term
    width: int
    bounds: KnownBounds

    @staticmethod
    def of(offset: Term, width: int, bounds: KnownBounds) -> "_Place":
        parts = (
            part for part in offset.parts if all(each.kind not in _VARYING for each in atoms(single(part[0])))
        )
        fixed = Term(tuple(parts))
        return _Place(fixed, subtract(offset, fixed), width, bounds.copy())

    def avoids(self, other: "_Place") -> bool:
        """Either altogether, or within each of the stages that the mbarriers are spread over."""
        shift = subtract(other.fixed, self.fixed)
        return any(
            self._avoids_within(other, shift, stride)
            for stride in (0, gcd(*dict(self.moving.parts).values()))
        )

    def _avoids_within(self, other: "_Place", shift: Term, stride: int) -> bool:
        (low, high), (start, end), (least, most) = (
            self._span(stride),
            other._span(stride),
            other.bounds.range(shift),
        )
        start, end = start + least, end + most
        if not stride:
            return end <= low or high <= start
        return (
            isfinite(start)
            and isfinite(high)
            and (start - high) % stride + end - start <= stride - (high - low)
        )

    def _span(self, stride: int) -> Range:
        """From the first byte to just past the last, leaving out multiples of the stride."""
        parts = tuple(part for part in self.moving.parts if not stride or part[1] % stride)
        low, high = self.bounds.range(Term(parts, self.moving.constant))
        return low, high + self.width

    def overlaps(self, offset: Expr, width: int) -> Expr:
        low, high = self._span(0)
        if not (isfinite(low) and isfinite(high)):
            return Const(1)
        after, before = (spell(plus(self.fixed, int(end))) for end in (low - width, high))
        return Binary(Op.BOTH, Binary(Op.LT, after, offset), Binary(Op.LT, offset, before))


class _Survey(Propagation):
    accesses: dict[int, list[_Place]]  # by site
    words: dict[int, list[_Place]]  # by buffer

    def _action(self, stmt: Stmt, path: SymbolicPath) -> Stmt:
        if isinstance(stmt, MemoryStmt):
            self.accesses[stmt.site].append(
                _Place.of(path.term(stmt.access.offset), stmt.access.width, path.bounds)
            )
        elif isinstance(stmt, Operate) and isinstance(stmt.operation, Open):
            self.words[stmt.operation.buffer].append(
                _Place.of(path.term(stmt.operands[1]), MBARRIER_BYTES, path.bounds)
            )
        return super()._action(stmt, path)
