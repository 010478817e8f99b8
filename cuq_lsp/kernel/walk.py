"""Visiting and rebuilding expressions and statements.

Each function names every kind that it passes over, so a new kind fails type checking until it is handled.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import assert_never

from cuq_lsp.kernel.expr import ZERO, Binary, Const, Count, Expr, Float, Op, Param, Select, Special, Var, Wrap
from cuq_lsp.kernel.stmt import (
    Access,
    Assert,
    Assign,
    Assume,
    Block,
    Body,
    Exit,
    Fence,
    Havoc,
    If,
    Load,
    Loop,
    Meet,
    MemoryStmt,
    Operate,
    Return,
    SimpleStmt,
    Stmt,
    Store,
    Unsupported,
    Update,
)

_Leaf = Const | Var | Param | Special
_WithoutExpressions = Havoc | Unsupported | Fence | Loop | Block | Exit | Return
_WithoutTarget = Assume | Unsupported | Store | Fence | Operate | If | Loop | Block | Exit | Return
_WithoutAccess = Assign | Assume | Meet | Operate | If | _WithoutExpressions


def operands(expr: Expr) -> tuple[Expr, ...]:
    if isinstance(expr, _Leaf):
        return ()
    if isinstance(expr, Binary | Float):
        return expr.left, expr.right
    if isinstance(expr, Wrap | Count):
        return (expr.operand,)
    if isinstance(expr, Select):
        return expr.condition, expr.then, expr.otherwise
    assert_never(expr)


def subexpressions(expr: Expr) -> Iterator[Expr]:
    """The expression itself, then all within it from left to right."""
    pending = [expr]
    while pending:
        current = pending.pop()
        yield current
        pending += operands(current)[::-1]


def variables(expr: Expr) -> set[int]:
    """The registers that an expression reads."""
    return {part.index for part in subexpressions(expr) if isinstance(part, Var)}


def conjuncts(condition: Expr) -> tuple[Expr, ...]:
    match condition:
        case Binary(Op.BOTH, left, right):
            return conjuncts(left) + conjuncts(right)
        case Binary(Op.EQ, Binary(Op.EITHER, left, right), Const(0)):
            return conjuncts(Binary(Op.EQ, left, ZERO)) + conjuncts(Binary(Op.EQ, right, ZERO))
    return (condition,)


def map_operands(expr: Expr, change: Callable[[Expr], Expr]) -> Expr:
    if isinstance(expr, Binary):
        return Binary(expr.op, change(expr.left), change(expr.right))
    if isinstance(expr, Wrap):
        return Wrap(expr.bits, expr.signed, change(expr.operand))
    if isinstance(expr, Select):
        return Select(change(expr.condition), change(expr.then), change(expr.otherwise))
    if isinstance(expr, Float):
        return Float(expr.op, expr.bits, change(expr.left), change(expr.right))
    if isinstance(expr, Count):
        return Count(expr.what, change(expr.operand))
    if isinstance(expr, _Leaf):
        return expr
    assert_never(expr)


def substitute(expr: Expr, replacements: Mapping[Expr, Expr]) -> Expr:
    """Replaces constants, registers, arguments and indices, all at once."""
    if not operands(expr):
        return replacements.get(expr, expr)
    return map_operands(expr, lambda operand: substitute(operand, replacements))


def bodies(stmt: Stmt) -> tuple[Body, ...]:
    if isinstance(stmt, SimpleStmt):
        return ()
    if isinstance(stmt, If):
        return stmt.then, stmt.otherwise
    if isinstance(stmt, Loop | Block):
        return (stmt.body,)
    assert_never(stmt)


def statements(body: Body) -> Iterator[Stmt]:
    """Every statement at any depth, in the order of the text, each before those within it."""
    pending = list(body[::-1])
    while pending:
        stmt = pending.pop()
        yield stmt
        for inner in bodies(stmt)[::-1]:
            pending += inner[::-1]


def ends_in_jump(body: Body) -> bool:
    return bool(body) and isinstance(body[-1], Exit | Return)


def never_ends(body: Sequence[Stmt]) -> bool:
    """Whether no thread falls off its end."""
    last = body[-1] if body else None
    if isinstance(last, If):
        return never_ends(last.then) and never_ends(last.otherwise)
    return isinstance(last, Exit | Return | Loop) or (isinstance(last, Assume) and last.condition == ZERO)


def inner_exits(within: Iterable[Stmt]) -> set[Exit]:
    """The jumps that stay among these statements, since their blocks are among them."""
    return {Exit(stmt.label) for stmt in within if isinstance(stmt, Block)}


def loop_exits(loop: Loop) -> Iterator[tuple[If, Body]]:
    """Each branch within the loop that has an arm which ends by leaving it, with that arm."""
    within = list(statements(loop.body))
    inner = inner_exits(within)
    for branch in (stmt for stmt in within if isinstance(stmt, If)):
        for arm in bodies(branch):
            if ends_in_jump(arm) and arm[-1] not in inner:
                yield branch, arm


def unsupported(body: Body) -> list[Unsupported]:
    """Any one of them rules out a clean verdict."""
    return [stmt for stmt in statements(body) if isinstance(stmt, Unsupported)]


def expressions(stmt: Stmt) -> tuple[Expr, ...]:
    """Those of the statement itself, not of the statements within it."""
    if isinstance(stmt, Assign):
        return (stmt.value,)
    if isinstance(stmt, Assert):
        return stmt.condition, stmt.value
    if isinstance(stmt, Assume | If):
        return (stmt.condition,)
    if isinstance(stmt, Load):
        return (stmt.access.offset,)
    if isinstance(stmt, Store | Update):
        return stmt.access.offset, stmt.value
    if isinstance(stmt, Meet):
        return (stmt.offer, stmt.lane) if stmt.mask is None else (stmt.mask, stmt.offer, stmt.lane)
    if isinstance(stmt, Operate):
        return stmt.operands
    if isinstance(stmt, _WithoutExpressions):
        return ()
    assert_never(stmt)


def target_of(stmt: Stmt) -> int | None:
    """The register that the statement itself writes."""
    return None if isinstance(stmt, _WithoutTarget) else stmt.target


def assigned(body: Body) -> set[int]:
    """The registers written at any depth."""
    return {target for target in map(target_of, statements(body)) if target is not None}


def access_of(stmt: Stmt) -> Access | None:
    return None if isinstance(stmt, _WithoutAccess) else stmt.access


def site_of(stmt: Stmt) -> int | None:
    return None if isinstance(stmt, Assign | Block | Exit | Return) else stmt.site


def by_site(body: Body) -> dict[int, Stmt]:
    """Where a site is shared, a statement that emits events wins over a branch, loop or `Assume`."""
    found: dict[int, Stmt] = {}
    for stmt in statements(body):
        site = site_of(stmt)
        if site is not None and (site not in found or not isinstance(stmt, If | Loop | Assume | Havoc)):
            found[site] = stmt
    return found


def enclosing(body: Body, site: int) -> tuple[Stmt, ...]:
    """The statements that lead to a site, outermost first and itself last; empty if it is absent."""
    for stmt in body:
        for inner in bodies(stmt):
            if path := enclosing(inner, site):
                return (stmt, *path)
        if site_of(stmt) == site:
            return (stmt,)
    return ()


def map_expressions(stmt: Stmt, change: Callable[[Expr], Expr]) -> Stmt:
    """Changes the expressions of the statement itself, not those of the statements within it."""
    if isinstance(stmt, Assign):
        return Assign(stmt.target, change(stmt.value))
    if isinstance(stmt, Assert):
        return replace(stmt, condition=change(stmt.condition), value=change(stmt.value))
    if isinstance(stmt, Assume | If):
        return replace(stmt, condition=change(stmt.condition))
    if isinstance(stmt, MemoryStmt):
        access = replace(stmt.access, offset=change(stmt.access.offset))
        if isinstance(stmt, Load):
            return Load(stmt.site, stmt.target, access)
        return replace(stmt, access=access, value=change(stmt.value))
    if isinstance(stmt, Meet):
        mask = None if stmt.mask is None else change(stmt.mask)
        return replace(stmt, mask=mask, offer=change(stmt.offer), lane=change(stmt.lane))
    if isinstance(stmt, Operate):
        return replace(stmt, operands=tuple(map(change, stmt.operands)))
    if isinstance(stmt, _WithoutExpressions):
        return stmt
    assert_never(stmt)


def map_bodies(stmt: Stmt, change: Callable[[Body], Body]) -> Stmt:
    if isinstance(stmt, If):
        return If(stmt.site, stmt.condition, change(stmt.then), change(stmt.otherwise))
    if isinstance(stmt, Loop):
        return Loop(stmt.site, change(stmt.body))
    if isinstance(stmt, Block):
        return Block(stmt.label, change(stmt.body))
    if isinstance(stmt, SimpleStmt):
        return stmt
    assert_never(stmt)


def rewrite(body: Body, change: Callable[[Stmt], Iterable[Stmt]]) -> Body:
    """Replaces each statement by any number of others, innermost first."""
    return tuple(
        new for stmt in body for new in change(map_bodies(stmt, lambda inner: rewrite(inner, change)))
    )


def expected_by(write: Store | Update) -> int | None:
    """The constant that a compare-and-swap looks for."""
    match write:
        case Update(target=old, value=Select(Binary(Op.EQ, Var(index), Const(value)))) if index == old:
            return value % (1 << 8 * write.access.width)
    return None


def keeps_zero(write: Store | Update) -> bool:
    """Whether a cell that holds 0 still does after this write, as under `fetch_min`."""
    match write.value:
        case Binary(Op.MIN | Op.AND, left, right) if isinstance(write, Update):
            return Var(write.target) in (left, right)
    return write.value == Const(0)
