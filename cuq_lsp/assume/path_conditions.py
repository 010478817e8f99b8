"""Each statement with its path condition and loop counters. Rough: for inference, never for a verdict."""

from collections import Counter
from collections.abc import Generator, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice

from cuq_lsp.kernel.expr import ZERO, Binary, Const, Expr, Op, Var, Wrap
from cuq_lsp.kernel.stmt import Assign, Block, Body, If, Loop, Stmt
from cuq_lsp.kernel.walk import (
    assigned,
    conjuncts,
    ends_in_jump,
    map_expressions,
    operands,
    statements,
    subexpressions,
    substitute,
    target_of,
    variables,
)

_LARGEST_DEFINITION = 80  # nodes
_ONE = Const(1)


@dataclass(frozen=True)
class LoopCounter:
    start: Expr
    step: int  # 0 unless it is one constant


@dataclass(frozen=True)
class GuardedStatement:
    """A statement and its guards, with registers replaced by their definitions where known."""

    stmt: Stmt
    guards: tuple[Expr, ...]
    counters: Mapping[Expr, LoopCounter]  # of the loops around it


def guarded_statements(body: Body) -> Iterator[GuardedStatement]:
    yield from _walk(body, {}, (), {})


def linear_terms(expr: Expr) -> Iterator[dict[Expr, int]]:
    """The factor of each term of a sum, then the same for each sum within those terms."""
    terms: Counter[Expr] = Counter()
    _collect(expr, 1, terms)
    terms.pop(_ONE, None)
    yield dict(terms)
    for atom in terms:
        for operand in operands(atom):
            yield from linear_terms(operand)


def constant_term(expr: Expr) -> int:
    terms: Counter[Expr] = Counter()
    _collect(expr, 1, terms)
    return terms[_ONE]


def _collect(expr: Expr, factor: int, terms: Counter[Expr]) -> None:
    match expr:
        case Const(value):
            terms[_ONE] += factor * value
        case Wrap(operand=operand):
            _collect(operand, factor, terms)
        case Binary(Op.ADD | Op.SUB as op, left, right):
            _collect(left, factor, terms)
            _collect(right, factor if op is Op.ADD else -factor, terms)
        case Binary(Op.MUL, Const(scale), other) | Binary(Op.MUL, other, Const(scale)):
            _collect(other, factor * scale, terms)
        case _:
            terms[expr] += factor


def _walk(
    body: Body, known: dict[Expr, Expr], guards: tuple[Expr, ...], counters: Mapping[Expr, LoopCounter]
) -> Generator[GuardedStatement, None, None]:
    for original in body:
        stmt = map_expressions(original, lambda expr: substitute(expr, known))
        yield GuardedStatement(stmt, guards, counters)
        inner = counters
        if isinstance(stmt, If):
            refuted = Binary(Op.EQ, stmt.condition, ZERO)
            yield from _walk(stmt.then, dict(known), (*guards, *conjuncts(stmt.condition)), counters)
            yield from _walk(stmt.otherwise, dict(known), (*guards, *conjuncts(refuted)), counters)
            if ends_in_jump(stmt.then) != ends_in_jump(stmt.otherwise):
                guards += conjuncts(refuted if ends_in_jump(stmt.then) else stmt.condition)
        elif isinstance(stmt, Block):
            yield from _walk(stmt.body, dict(known), guards, counters)
        elif isinstance(stmt, Loop):
            inner = {**counters, **_counters(stmt.body, known)}
        _forget(known, assigned((stmt,)))
        if isinstance(stmt, Loop):
            yield from _walk(stmt.body, dict(known), guards, inner)
        elif isinstance(stmt, Assign) and _is_small(stmt.value) and stmt.target not in variables(stmt.value):
            known[Var(stmt.target)] = stmt.value


def _counters(body: Body, known: Mapping[Expr, Expr]) -> dict[Expr, LoopCounter]:
    changed = assigned(body)
    counters: dict[Expr, LoopCounter] = {}
    for register in changed:
        start = known.get(Var(register))
        if start is not None and not variables(start) & changed:
            steps = {_step(stmt, register) for stmt in statements(body) if target_of(stmt) == register}
            counters[Var(register)] = LoopCounter(start, steps.pop() if len(steps) == 1 else 0)
    return counters


def _step(stmt: Stmt, register: int) -> int:
    value = stmt.value if isinstance(stmt, Assign) else None
    match value.operand if isinstance(value, Wrap) else value:
        case Binary(Op.ADD, Var(index), Const(step)) if index == register:
            return step
    return 0


def _forget(known: dict[Expr, Expr], registers: set[int]) -> None:
    if registers:
        for name in [
            name for name, value in known.items() if (variables(name) | variables(value)) & registers
        ]:
            del known[name]


def _is_small(expr: Expr) -> bool:
    return next(islice(subexpressions(expr), _LARGEST_DEFINITION, None), None) is None
