"""Conditions in negation normal form. Mirrors `coq/Arith/Formula.v`."""

from collections.abc import Mapping
from functools import cache, cached_property, reduce

from cuq_lsp.kernel.expr import Op
from cuq_lsp.prove.arith import polynomial as poly
from cuq_lsp.prove.arith.polynomial import Monomial, Polynomial
from cuq_lsp.prove.arith.terms import Term, Terms

Values = Mapping[Monomial, int]


class Nonneg:
    def __init__(self, polynomial: Polynomial) -> None:
        self.polynomial = polynomial
        self.decided = None if poly.varying(polynomial) else poly.constant_of(polynomial) >= 0
        self.monomials = frozenset(monomial for monomial, _ in poly.varying(polynomial))
        self.facts: tuple[Fact, ...] = (self,)
        self.literals: tuple[Nonneg, ...] = (self,)

    def holds(self, values: Values) -> bool:
        return sum(k * values.get(monomial, 0) if monomial else k for monomial, k in self.polynomial) >= 0


class _Connective:
    decided = None

    def __init__(self, left: "Formula", right: "Formula") -> None:
        self.left, self.right = left, right

    @cached_property
    def literals(self) -> tuple[Nonneg, ...]:
        return self.left.literals + self.right.literals


class Conj(_Connective):
    @cached_property
    def facts(self) -> "tuple[Fact, ...]":
        return self.left.facts + self.right.facts

    def holds(self, values: Values) -> bool:
        return self.left.holds(values) and self.right.holds(values)


class Disj(_Connective):
    @property
    def facts(self) -> "tuple[Fact, ...]":
        return (self,)

    @cached_property
    def alternatives(self) -> "tuple[Formula, ...]":
        """One on the left stays whole: it is often the denial of a conjunction that occurs elsewhere."""
        return self.left, *(self.right.alternatives if isinstance(self.right, Disj) else (self.right,))

    @cached_property
    def monomials(self) -> frozenset[Monomial]:
        return frozenset[Monomial]().union(*(literal.monomials for literal in self.literals))

    @cached_property
    def is_clause(self) -> bool:
        """Has no conjunction in it, as when it says that two tuples differ."""
        return all(
            isinstance(side, Nonneg) or (isinstance(side, Disj) and side.is_clause)
            for side in (self.left, self.right)
        )

    def holds(self, values: Values) -> bool:
        return self.left.holds(values) or self.right.holds(values)


Fact = Nonneg | Disj
Formula = Nonneg | Conj | Disj


class Algebra:
    """Turns terms into polynomials and formulas. Equal formulas are one object."""

    def __init__(self, terms: Terms | None = None) -> None:
        self.terms = terms or Terms()
        self.nonneg = cache(Nonneg)
        self._conj, self._disj = cache(Conj), cache(Disj)
        self.multiply, self.quotient = cache(poly.multiply), cache(poly.quotient)
        self.polynomial = cache(self._polynomial)
        self.formula = cache(self._formula)

    def term(self, p: Polynomial) -> Term:
        """A short term for a polynomial."""
        result = None
        for monomial, k in sorted(p, key=lambda summand: summand[1] < 0):
            weight = k if result is None else abs(k)
            factors = [self.terms.numbered[atom] for atom in monomial]
            if weight != 1 or not factors:
                factors.append(self.terms.make(weight))
            product = reduce(Term.__mul__, factors)
            result = product if result is None else result + product if k > 0 else result - product
        return result or self.terms.make(0)

    def below(self, gap: int, p: Polynomial, q: Polynomial) -> Nonneg:
        """`p + gap <= q`"""
        return self.nonneg(poly.tighten(poly.total((((), -gap), *q, *poly.scale(p, -1)))))

    def _polynomial(self, term: Term) -> Polynomial:
        if isinstance(term.head, int):
            return poly.constant(term.head)
        if term.head is Op.ADD:
            return poly.add(*map(self.polynomial, term.operands))
        if term.head is Op.SUB:
            return poly.subtract(*map(self.polynomial, term.operands))
        if term.head is Op.MUL:
            return poly.multiply(*map(self.polynomial, term.operands))
        return poly.single((term.number,))

    def _formula(self, term: Term, wanted: bool) -> Formula:
        match term.head:
            case Op.EQ | Op.NE:
                left, right = term.operands
                equal = wanted == (term.head is Op.EQ)
                if right.head == 0:
                    return self.formula(left, not equal)
                return self._equality(equal, self.polynomial(left), self.polynomial(right))
            case Op.LT | Op.LE:
                p, q = map(self.polynomial, term.operands)
                gap = int(term.head is Op.LT)
                return self.below(gap, p, q) if wanted else self.below(1 - gap, q, p)
            case Op.BOTH | Op.EITHER:
                f, g = (self.formula(operand, wanted) for operand in term.operands)
                return self._connect(wanted == (term.head is Op.BOTH), f, g)
        return self._equality(not wanted, self.polynomial(term), poly.ZERO)

    def _equality(self, equal: bool, p: Polynomial, q: Polynomial) -> Formula:
        gap = 0 if equal else 1
        return self._connect(equal, self.below(gap, p, q), self.below(gap, q, p))

    def _connect(self, both: bool, f: Formula, g: Formula) -> Formula:
        if f.decided is not None:
            return g if f.decided == both else f
        if g.decided is not None:
            return f if g.decided == both else g
        return self._conj(f, g) if both else self._disj(f, g)


def equation(formula: Formula) -> Polynomial | None:
    """The polynomial that the formula says is 0, if that is all it says."""
    if isinstance(formula, Conj) and isinstance(formula.left, Nonneg) and isinstance(formula.right, Nonneg):
        p = formula.left.polynomial
        return p if p == poly.scale(formula.right.polynomial, -1) else None
    return None
