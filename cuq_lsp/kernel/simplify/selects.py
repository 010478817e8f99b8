"""Turns branches that only assign registers into selects, as the backend does. Trusted."""

from collections.abc import Callable, Iterator
from itertools import count

from cuq_lsp.kernel.expr import ZERO, Binary, Const, Expr, Op, Select, Var
from cuq_lsp.kernel.stmt import Assign, Block, Body, Exit, If, Stmt
from cuq_lsp.kernel.walk import assigned, bodies, expressions, map_bodies, statements, variables


def as_selects(body: Body, wanted: Callable[[Expr], bool]) -> Body:
    """Changes those that test a `wanted` condition somewhere."""
    used = assigned(body).union(*(variables(expr) for stmt in statements(body) for expr in expressions(stmt)))
    fresh = count(max(used, default=0) + 1)

    def held(value: Expr) -> Assign:
        return Assign(next(fresh), value)

    def flat(stmt: Stmt, live: int, exits: dict[int, int]) -> Iterator[Stmt]:
        """Register `live` says whether control is here, and one of `exits` whether it left that block."""
        if isinstance(stmt, Assign):
            yield Assign(stmt.target, Select(Var(live), stmt.value, Var(stmt.target)))
        elif isinstance(stmt, Exit):
            yield Assign(exits[stmt.label], Binary(Op.EITHER, Var(exits[stmt.label]), Var(live)))
            yield Assign(live, ZERO)
        else:
            if isinstance(stmt, If):
                tests = stmt.condition, Binary(Op.EQ, stmt.condition, ZERO)
                ends = [held(Binary(Op.BOTH, Var(live), test)) for test in tests]
            else:
                assert isinstance(stmt, Block)
                ends = [held(Var(live)), held(ZERO)]
                exits = exits | {stmt.label: ends[1].target}
            yield from ends
            for inner, end in zip(bodies(stmt), ends, strict=False):
                yield from (new for each in inner for new in flat(each, end.target, exits))
            if not _only_assigns(stmt):
                yield Assign(live, Binary(Op.EITHER, *(Var(end.target) for end in ends)))

    def changed(stmt: Stmt) -> Iterator[Stmt]:
        branches = (each for each in statements((stmt,)) if isinstance(each, If))
        if _only_assigns(stmt) and any(wanted(each.condition) for each in branches):
            yield (start := held(Const(1)))
            yield from flat(stmt, start.target, {})
        else:
            yield map_bodies(stmt, within)

    def within(inner: Body) -> Body:
        return tuple(new for stmt in inner for new in changed(stmt))

    return within(body)


def _only_assigns(stmt: Stmt, labels: frozenset[int] = frozenset()) -> bool:
    """And leaves no block but those within it and those of `labels`."""
    if isinstance(stmt, Exit):
        return stmt.label in labels
    labels |= {stmt.label} if isinstance(stmt, Block) else set()
    parts = (each for inner in bodies(stmt) for each in inner)
    return isinstance(stmt, Assign | If | Block) and all(_only_assigns(each, labels) for each in parts)
