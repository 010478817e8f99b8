"""Lemmas for an index that is split by division and remainder, and put together differently."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import permutations

from cuq_lsp.kernel.expr import Op
from cuq_lsp.prove.arith.formula import Algebra
from cuq_lsp.prove.arith.terms import Term
from cuq_lsp.prove.phases.formulas import negation

_MANY_DIGITS = 5


def digits_of(offset: Term) -> list[Term]:
    """Terms that two equal offsets probably share, each following from those before it.

    Empty where the arithmetic prover needs no help.
    """
    numbered, summands = offset.table.numbered, Algebra().polynomial(offset)
    ordered = sorted(summands, key=lambda summand: (len(summand[0]), -abs(summand[1])))
    atoms = list(dict.fromkeys(numbered[atom] for monomial, _ in ordered for atom in monomial))
    if regroupings([offset]):
        return [atom for atom in atoms if atom.head in (Op.DIV, Op.MOD)]
    bits = [atom for atom in atoms if _divisor(atom, Op.MOD)]
    if len(bits) < _MANY_DIGITS:
        return []
    # After the digits come ever longer heads of the number that they were taken from.
    heads = sorted((bit.operands[0] for bit in bits), key=lambda head: -_divisor(head, Op.DIV))
    return list(dict.fromkeys((*atoms, *heads)))


@dataclass(frozen=True)
class Regrouping:
    """A division by a product, of a number that is also divided by the first factor alone."""

    number: Term
    product: Term
    first: Term
    second: Term

    @property
    def law(self) -> Term:
        """Mirrors `regrouped` in `coq/Proof/Refutation.v`."""
        number, product, first, second = self.number, self.product, self.first, self.second
        zero, quotient, remainder = number.table.make(0), number // first, number % product
        factors = (zero < first) & ((zero < second) & product.eq(first * second))
        digits = (remainder // first).eq(quotient % second) & (remainder % first).eq(number % first)
        return negation(factors) | ((number // product).eq(quotient // second) & digits)


def regroupings(terms: Iterable[Term]) -> list[Regrouping]:
    parts = dict.fromkeys(part for term in terms for part in term.subterms())
    divisions = dict.fromkeys(part.operands for part in parts if part.head in (Op.DIV, Op.MOD))
    return [
        Regrouping(number, product, first, second)
        for number, product in divisions
        if product.head is Op.MUL
        for first, second in permutations(product.operands)
        if (number, first) in divisions
    ]


def _divisor(term: Term, op: Op) -> int:
    """0 unless the term applies this operator to a constant."""
    return term.operands[1].head if term.head is op and isinstance(term.operands[1].head, int) else 0
