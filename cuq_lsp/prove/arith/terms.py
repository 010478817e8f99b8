"""Hash-consed expressions, so that comparing and hashing them costs nothing."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, assert_never

from cuq_lsp.kernel.evaluate import Leaf
from cuq_lsp.kernel.expr import (
    Binary,
    BitCount,
    Const,
    Count,
    Expr,
    Float,
    FloatOp,
    Op,
    Param,
    Select,
    Special,
    Var,
    Wrap,
)


class WrapTo(NamedTuple):
    bits: int
    signed: bool

    @property
    def lowest(self) -> int:
        return -((1 << self.bits) // 2) if self.signed else 0


class FloatHead(NamedTuple):
    op: FloatOp
    bits: int


SELECT = "select"

# An int is a constant.
Head = int | Leaf | Op | BitCount | WrapTo | FloatHead | str


class Term:
    """`&` and `|` are the connectives. Two terms of one table are equal only if they are identical."""

    __slots__ = ("__hash__", "head", "is_unknown", "number", "operands", "size", "table", "unknowns")

    def __init__(self, table: "Terms", head: Head, operands: "tuple[Term, ...]") -> None:
        self.table = table
        self.number = len(table.numbered)
        self.head = head
        self.operands = operands
        # By number, so that sets have the same order in every run. A method would be twice as slow.
        self.__hash__ = self.number.__index__  # type: ignore[method-assign]
        self.is_unknown = not operands and not isinstance(head, int)
        self.size: int = 1
        self.unknowns: frozenset[Term] = frozenset([self] if self.is_unknown else ())
        for operand in operands:
            self.size += operand.size
            self.unknowns |= operand.unknowns

    def apply(self, op: Op, right: "Term | int") -> "Term":
        return self.table.make(op, self, self.table.make(right) if isinstance(right, int) else right)

    def __add__(self, right: "Term | int") -> "Term":
        return self.apply(Op.ADD, right)

    def __sub__(self, right: "Term | int") -> "Term":
        return self.apply(Op.SUB, right)

    def __mul__(self, right: "Term | int") -> "Term":
        return self.apply(Op.MUL, right)

    def __floordiv__(self, right: "Term | int") -> "Term":
        return self.apply(Op.DIV, right)

    def __mod__(self, right: "Term | int") -> "Term":
        return self.apply(Op.MOD, right)

    def __lt__(self, right: "Term | int") -> "Term":
        return self.apply(Op.LT, right)

    def __le__(self, right: "Term | int") -> "Term":
        return self.apply(Op.LE, right)

    def __and__(self, right: "Term") -> "Term":
        return self.apply(Op.BOTH, right)

    def __or__(self, right: "Term") -> "Term":
        return self.apply(Op.EITHER, right)

    def eq(self, right: "Term | int") -> "Term":
        return self.apply(Op.EQ, right)

    def ne(self, right: "Term | int") -> "Term":
        return self.apply(Op.NE, right)

    def subterms(self) -> "Iterator[Term]":
        """With repeats, in the order of `Terms.subterms` in Coq."""
        pending = [self]
        while pending:
            term = pending.pop()
            yield term
            pending += term.operands[::-1]

    def conjuncts(self) -> "list[Term]":
        if self.head is not Op.BOTH:
            return [self]
        return self.operands[0].conjuncts() + self.operands[1].conjuncts()


class Terms:
    def __init__(self) -> None:
        self.numbered: list[Term] = []
        self._known: dict[tuple[Head, tuple[Term, ...]], Term] = {}
        self._converted: dict[int, tuple[Expr, Term]] = {}  # by identity, as hashing an Expr walks it
        self._expressions: dict[Term, Expr] = {}

    def make(self, head: Head, *operands: Term) -> Term:
        term = self._known.get((head, operands))
        if term is None:
            term = self._known[head, operands] = Term(self, head, operands)
            self.numbered.append(term)
        return term

    def of(self, expr: Expr) -> Term:
        if id(expr) not in self._converted:
            self._converted[id(expr)] = expr, self._convert(expr)
        return self._converted[id(expr)][1]

    def expression(self, term: Term) -> Expr:
        if term not in self._expressions:
            self._expressions[term] = _expression(term, [self.expression(each) for each in term.operands])
        return self._expressions[term]

    def _convert(self, expr: Expr) -> Term:
        match expr:
            case Binary():
                return self.make(expr.op, self.of(expr.left), self.of(expr.right))
            case Const():
                return self.make(expr.value)
            case Wrap():
                return self.make(WrapTo(expr.bits, expr.signed), self.of(expr.operand))
            case Select():
                return self.make(SELECT, *map(self.of, (expr.condition, expr.then, expr.otherwise)))
            case Count():
                return self.make(expr.what, self.of(expr.operand))
            case Float():
                return self.make(FloatHead(expr.op, expr.bits), self.of(expr.left), self.of(expr.right))
            case Var() | Param() | Special():
                return self.make(expr)
            case _:
                assert_never(expr)


def _expression(term: Term, operands: Sequence[Expr]) -> Expr:
    match term.head:
        case int(value):
            return Const(value)
        case Op() as op:
            return Binary(op, *operands)
        case BitCount() as what:
            return Count(what, *operands)
        case WrapTo(bits, signed):
            return Wrap(bits, signed, *operands)
        case FloatHead(op, bits):
            return Float(op, bits, *operands)
        case str():
            return Select(*operands)
        case Var() | Param() | Special() as leaf:
            return leaf
        case _:
            assert_never(term.head)
