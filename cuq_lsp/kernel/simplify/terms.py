"""Expressions in a normal form: a constant plus multiples of atoms.

Terms are plain tuples, so that hashing, comparing and ordering them is quick.
"""

from enum import StrEnum
from math import gcd
from typing import NamedTuple

from cuq_lsp.kernel.expr import FloatOp, Param, Special, Var


class Kind(StrEnum):
    """The names of operators are those of `Op`. A comparison compares its one argument with 0."""

    MUL = "*"
    DIV = "/"
    MOD = "%"
    QUOT = "quot"
    REM = "rem"
    MIN = "min"
    MAX = "max"
    AND = "&"
    OR = "|"
    XOR = "^"
    SHL = "<<"
    SHR = ">>"
    EQ = "=="
    NE = "!="
    LE = "<="
    BOTH = "&&"
    EITHER = "||"
    COUNT = "count"
    FLOAT = "float"
    SELECT = "select"
    WRAP = "wrap"
    SPECIAL = "index"
    RANK = "rank"
    PARAM = "param"
    REGISTER = "register"


_CONDITIONS = (Kind.EQ, Kind.NE, Kind.LE, Kind.BOTH, Kind.EITHER)
_FLOAT_CONDITIONS = (FloatOp.EQ.value, FloatOp.LT.value, FloatOp.LE.value)


class Atom(NamedTuple):
    kind: Kind
    arguments: tuple["Term", ...] = ()
    name: str = ""  # of a geometry, a bit count or a float operation; "signed" for a signed wrap
    number: int = 0  # a register, argument, axis or width


Parts = tuple[tuple[Atom, int], ...]


class Term(NamedTuple):
    """`parts` is sorted and has no factor 0."""

    parts: Parts
    constant: int = 0

    @property
    def atom(self) -> Atom | None:
        """The atom, if the term is nothing more."""
        if len(self.parts) == 1 and self.constant == 0 and self.parts[0][1] == 1:
            return self.parts[0][0]
        return None

    @property
    def divisor(self) -> int:
        """The greatest number that divides the term whatever its atoms are."""
        return gcd(self.constant, *(factor for _, factor in self.parts))


FALSE, TRUE = Term((), 0), Term((), 1)


def constant(value: int) -> Term:
    return Term((), value)


def single(atom: Atom) -> Term:
    return Term(((atom, 1),))


def apply(kind: Kind, *arguments: Term) -> Term:
    return single(Atom(kind, arguments))


def is_condition(atom: Atom) -> bool:
    return atom.kind in _CONDITIONS or (atom.kind is Kind.FLOAT and atom.name in _FLOAT_CONDITIONS)


def leaf(expr: Var | Param | Special) -> Atom:
    if isinstance(expr, Special):
        return Atom(Kind.SPECIAL, (), expr.geometry.value, expr.axis)
    return Atom(Kind.REGISTER if isinstance(expr, Var) else Kind.PARAM, number=expr.index)


def add(left: Term, right: Term, factor: int = 1) -> Term:
    """`left + factor * right`."""
    total = left.constant + factor * right.constant
    if not right.parts:
        return Term(left.parts, total)
    factors = dict(left.parts)
    for atom, own in right.parts:
        factors[atom] = factors.get(atom, 0) + factor * own
    return Term(tuple(sorted(part for part in factors.items() if part[1])), total)


def subtract(left: Term, right: Term) -> Term:
    return add(left, right, -1)


def plus(term: Term, value: int) -> Term:
    return Term(term.parts, term.constant + value)


def scale(term: Term, factor: int) -> Term:
    if factor == 0:
        return FALSE
    return Term(tuple((atom, own * factor) for atom, own in term.parts), term.constant * factor)


def shrink(term: Term, divisor: int) -> Term:
    """Divides by a divisor of every factor. The constant rounds down."""
    return Term(tuple((atom, own // divisor) for atom, own in term.parts), term.constant // divisor)


def constant_last(left: Term, right: Term) -> tuple[Term, Term]:
    return (left, right) if (not left.parts, left) <= (not right.parts, right) else (right, left)


def primitive(term: Term) -> tuple[int, Parts]:
    """The term's parts as a multiple of parts with no common divisor, whose first factor is positive."""
    factor = gcd(*(own for _, own in term.parts)) * (1 if term.parts[0][1] > 0 else -1)
    return factor, term.parts if factor == 1 else shrink(term, factor).parts


def atoms(term: Term) -> list[Atom]:
    """At any depth."""
    found = [atom for atom, _ in term.parts]
    for atom in found:
        for argument in atom.arguments:
            found += (inner for inner, _ in argument.parts)
    return found


def registers(term: Term) -> set[int]:
    return {atom.number for atom in atoms(term) if atom.kind is Kind.REGISTER}
