"""Which lengths somebody has stated. An access is reported only against those, and against types."""

from collections.abc import Iterable, Iterator

from cuq_lsp.assume.elements import ELEMENT, EveryElement
from cuq_lsp.assume.slices import lengths_of
from cuq_lsp.kernel.expr import Binary, Const, Expr, Op, Param
from cuq_lsp.kernel.origin import Lowered
from cuq_lsp.kernel.stmt import If
from cuq_lsp.kernel.walk import conjuncts, statements, subexpressions
from cuq_lsp.search.launches.requirements import Requirements

_ROUNDING = (Op.MOD, Op.REM, Op.AND)


def stated_lengths(lowered: Lowered) -> dict[Param, Expr | None]:
    """Each with its least value, where the requirement spells that out.

    `a.len() == b.len()` states one of them only if the other is stated, or if a branch reads it.
    """
    lengths = set(lengths_of(lowered).values())
    tests = (stmt.condition for stmt in statements(lowered.kernel.body) if isinstance(stmt, If))
    settled = {part for test in tests for part in subexpressions(test) if part in lengths}
    floors = [floor for condition in Requirements(lowered.kernel).conditions for floor in _floors(condition)]
    stated: dict[Param, Expr | None] = {}
    for _ in lengths:
        for side, least in floors:
            named = [part for part in subexpressions(side) if isinstance(part, Param) and part in lengths]
            rests_on = lengths.intersection(subexpressions(least))
            is_circular = any(
                set(named) & set(subexpressions(stated.get(each) or least)) for each in rests_on
            )
            if len(named) == 1 and rests_on <= {*settled, *stated} and not is_circular:
                stated.setdefault(named[0], least if side == named[0] else None)
    return stated


def limits_again(need: EveryElement, stated: Iterable[EveryElement]) -> bool:
    """Whether the elements already have a stated limit on the side on which the need sets one."""
    own = (each.condition for each in stated if each.buffer == need.buffer)
    return not _limited_sides(need.condition).isdisjoint(
        side for each in own for side in _limited_sides(each)
    )


def _limited_sides(condition: Expr) -> set[bool]:
    """True for a limit from above."""
    return {
        ELEMENT in subexpressions(part.left)
        for part in conjuncts(condition)
        if isinstance(part, Binary) and part.op in (Op.LT, Op.LE)
    }


def _floors(condition: Expr) -> Iterator[tuple[Expr, Expr]]:
    """A side that is at least the other."""
    if isinstance(condition, Binary) and condition.op in (Op.EQ, Op.LE, Op.LT):
        least = Binary(Op.ADD, condition.left, Const(1)) if condition.op is Op.LT else condition.left
        sides = [(condition.right, least), (condition.left, condition.right)][: 1 + (condition.op is Op.EQ)]
        for side, other in sides:
            if not any(isinstance(part, Binary) and part.op in _ROUNDING for part in subexpressions(side)):
                yield side, other
