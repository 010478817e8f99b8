"""Converts terms in normal form back to expressions."""

import functools
from math import gcd

from cuq_lsp.kernel.expr import (
    RANK,
    Binary,
    BitCount,
    Const,
    Count,
    Expr,
    Float,
    FloatOp,
    Geometry,
    Op,
    Param,
    Select,
    Special,
    Var,
    Wrap,
)
from cuq_lsp.kernel.simplify.terms import Atom, Kind, Term, shrink


@functools.lru_cache(maxsize=4096)
def spell(term: Term) -> Expr:
    """A common factor is taken out, so that a byte offset reads `(row * n + column) * 4`."""
    common = gcd(*(factor for _, factor in term.parts))
    if common > 1 and len(term.parts) > 1:
        inner = spell(shrink(Term(term.parts), common))
        return _sum([(inner, common), (None, term.constant)])
    largest_first = sorted(term.parts, key=lambda part: -abs(part[1]))
    return _sum([*((_atom(atom), factor) for atom, factor in largest_first), (None, term.constant)])


def _sum(parts: list[tuple[Expr | None, int]]) -> Expr:
    """Additions come first. None stands for 1."""
    total: Expr | None = None
    for expr, factor in sorted(parts, key=lambda part: part[1] < 0):
        size = abs(factor)
        piece = Const(size) if expr is None else expr if size == 1 else Binary(Op.MUL, expr, Const(size))
        if factor > 0:
            total = piece if total is None else Binary(Op.ADD, total, piece)
        elif factor < 0 and total is None and expr is None:
            total = Const(factor)
        elif factor < 0:
            total = Binary(Op.SUB, total or Const(0), piece)
    return total or Const(0)


def _atom(atom: Atom) -> Expr:
    match atom.kind:
        case Kind.REGISTER:
            return Var(atom.number)
        case Kind.PARAM:
            return Param(atom.number)
        case Kind.SPECIAL:
            return Special(Geometry(atom.name), atom.number)
        case Kind.RANK:
            return RANK
        case Kind.EQ | Kind.NE | Kind.LE:
            return _comparison(Op(atom.kind), atom.arguments[0])
    arguments = [spell(argument) for argument in atom.arguments]
    match atom.kind:
        case Kind.WRAP:
            return Wrap(atom.number, bool(atom.name), *arguments)
        case Kind.COUNT:
            return Count(BitCount(atom.name), *arguments)
        case Kind.FLOAT:
            return Float(FloatOp(atom.name), atom.number, *arguments)
        case Kind.SELECT:
            return Select(*arguments)
    return Binary(Op(atom.kind), *arguments)


def _comparison(op: Op, difference: Term) -> Expr:
    """Moves what is subtracted to the right, and prefers `i < n` to `i + 1 <= n`."""
    left = tuple(part for part in difference.parts if part[1] > 0)
    right = tuple((atom, -factor) for atom, factor in difference.parts if factor < 0)
    offset = difference.constant
    if op is Op.LE and (offset > 0 or not right):
        op, offset = Op.LT, offset - 1
    if not left or (right and offset > 0):
        return Binary(op, spell(Term(left, offset)), spell(Term(right)))
    return Binary(op, spell(Term(left)), spell(Term(right, -offset)))
