"""Lemmas for an index that is split by division and remainder, and put together differently."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import permutations

from cuq_lsp.kernel.expr import Op
from cuq_lsp.prove.arith import polynomial as poly
from cuq_lsp.prove.arith.formula import Algebra
from cuq_lsp.prove.arith.terms import Term
from cuq_lsp.prove.phases.formulas import Renaming, negation
from cuq_lsp.prove.phases.pairs import Pairs

_MANY_BITS = 5
_MANY_RADICES = 2


@dataclass(frozen=True)
class Digits:
    """Steps from two threads' equal offsets to their equal indices."""

    laws: list["Regrouping"]
    claims: dict[Term, tuple[Term, ...]]  # in order, each with all that it should follow from
    conclusion: tuple[Term, ...]


def digits_of(pairs: Pairs, offset: Term, equal: tuple[Term, ...]) -> Digits | None:
    """None where the arithmetic prover needs no help."""
    algebra, alike = Algebra(offset.table), pairs.alike
    summands = algebra.polynomial(offset)
    atoms = _atoms(algebra, summands)
    claims: dict[Term, tuple[Term, ...]] = {}
    if len(bits := [atom for atom in atoms if _divisor(atom, Op.MOD)]) >= _MANY_BITS:
        # After the bits come ever longer heads of the number that they were taken from.
        heads = sorted((bit.operands[0] for bit in bits), key=lambda head: -_divisor(head, Op.DIV))
        for part in dict.fromkeys((*atoms, *heads)):
            claims[alike(part)] = (*claims, *equal)
        return Digits([], claims, tuple(claims))

    divided = [atom for atom in atoms if atom.head in (Op.DIV, Op.MOD) and pairs.second(atom) is not atom]
    laws = _regroupings(algebra, divided)
    places = list(_places(pairs, algebra, summands))
    if not divided or not (laws or len(places) > _MANY_RADICES):
        return None
    for digit, higher in places:
        rest = (alike(algebra.term(higher)),) if higher else ()
        claims |= dict.fromkeys(rest, equal)
        for atom in _atoms(algebra, digit):
            if atom in divided:
                claims.setdefault(alike(atom), (*equal, *rest))
        equal = rest
    numbers, shown = _numbers(algebra, divided), list(divided)
    for number in numbers:
        steps = [law for law in laws if number in law.parts]
        near = {(law.number, divisor) for law in steps for divisor in (law.first, law.product)}
        parts = (each for each in shown if each.operands[:1] == (number,) or each.operands in near)
        given = (side(law.law) for law in steps for side in (pairs.first, pairs.second))
        claims.setdefault(alike(number), (*given, *map(alike, parts)))
        shown.append(number)
    whole = (each for each in numbers if each.head is not Op.DIV)
    both = [law.of(side) for law in laws for side in (pairs.first, pairs.second)]
    return Digits(both, claims, tuple(map(alike, whole)))


def _atoms(algebra: Algebra, p: poly.Polynomial) -> list[Term]:
    ordered = sorted(p, key=lambda summand: (len(summand[0]), -abs(summand[1])))
    return list(dict.fromkeys(algebra.terms.numbered[atom] for monomial, _ in ordered for atom in monomial))


def _places(pairs: Pairs, algebra: Algebra, p: poly.Polynomial) -> Iterator[tuple[poly.Polynomial, ...]]:
    """Horner's form, from the lowest place: each digit, with the number that the higher ones make."""
    while p:
        fixed = [each.number for each in _atoms(algebra, p) if pairs.second(each) is each]
        uses = Counter(atom for monomial, _ in p for atom in monomial if atom in fixed and len(monomial) > 1)
        if not uses:
            yield p, poly.ZERO
            return
        radix = poly.single((max(uses, key=uses.__getitem__),))
        higher = poly.quotient(p, radix)
        yield poly.subtract(p, poly.multiply(higher, radix)), higher
        p = poly.primitive(higher)


def _numbers(algebra: Algebra, digits: Iterable[Term]) -> list[Term]:
    """What the digits were taken from: ever longer heads of each number, and then the number."""

    def shortness(number: Term) -> int:
        if number.head is not Op.DIV:
            return 0
        degree = max((len(monomial) for monomial, _ in algebra.polynomial(number.operands[1])), default=0)
        return shortness(number.operands[0]) + max(degree, 1)

    found = []
    for part in digits:
        while part.head in (Op.DIV, Op.MOD):
            found.append(part := part.operands[0])
    return sorted(dict.fromkeys(found), key=shortness, reverse=True)


@dataclass(frozen=True)
class Regrouping:
    """A division by a product, of a number that is also divided by the first factor alone."""

    number: Term
    product: Term
    first: Term
    second: Term

    @property
    def parts(self) -> tuple[Term, Term]:
        """The numbers that the law takes apart."""
        return self.number // self.first, self.number % self.product

    def of(self, side: Renaming) -> "Regrouping":
        return Regrouping(side(self.number), side(self.product), side(self.first), side(self.second))

    @property
    def law(self) -> Term:
        """Mirrors `regrouped` in `coq/Proof/Refutation.v`."""
        number, product, first, second = self.number, self.product, self.first, self.second
        zero, quotient, remainder = number.table.make(0), number // first, number % product
        factors = (zero < first) & ((zero < second) & product.eq(first * second))
        digits = (remainder // first).eq(quotient % second) & (remainder % first).eq(number % first)
        return negation(factors) | ((number // product).eq(quotient // second) & digits)


def _regroupings(algebra: Algebra, terms: Iterable[Term]) -> list[Regrouping]:
    """Each divisor is paired with the largest other one that is a factor of it."""
    parts = dict.fromkeys(part for term in terms for part in term.subterms())
    divisions = dict.fromkeys(part.operands for part in parts if part.head in (Op.DIV, Op.MOD))
    found = {}
    for (number, first), (other, product) in permutations(
        sorted(divisions, key=lambda each: each[1].size), 2
    ):
        whole, factor = algebra.polynomial(product), algebra.polynomial(first)
        if number is other and poly.varying(whole) and factor:
            second = poly.quotient(whole, factor)
            if poly.multiply(second, factor) == whole and second != poly.constant(1):
                found[number, product] = Regrouping(number, product, first, algebra.term(second))
    return list(found.values())


def _divisor(term: Term, op: Op) -> int:
    """0 unless the term applies this operator to a constant."""
    return term.operands[1].head if term.head is op and isinstance(term.operands[1].head, int) else 0
