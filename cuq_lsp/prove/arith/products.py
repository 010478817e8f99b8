"""Finds the lemmas about products that z3's model violates.

Nearly every index is a mixed-radix number, so the useful step is: if `d` is not 0 then `d * m` is at
least `m` away from 0. The candidates for `d` come from dividing the goal's polynomials by each factor.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, partial
from itertools import combinations, islice

from cuq_lsp.kernel.expr import Param, Special
from cuq_lsp.prove.arith import lemmas
from cuq_lsp.prove.arith import polynomial as poly
from cuq_lsp.prove.arith.abstraction import Abstraction, Guess
from cuq_lsp.prove.arith.formula import Nonneg
from cuq_lsp.prove.arith.lemmas import Lemma
from cuq_lsp.prove.arith.polynomial import Monomial, Polynomial

_NEARBY = 2  # how far from 0 a difference is still pinned to its guessed value
_HIGHEST_DEGREE = 5
_MOST_CANDIDATES = 3000

Pair = tuple[Polynomial, Polynomial]


class Products:
    def __init__(self, abstraction: Abstraction) -> None:
        self._abstraction = abstraction
        self._term = abstraction.algebra.term
        self._multiply, self._quotient = abstraction.algebra.multiply, abstraction.algebra.quotient
        self._state = 0, 0
        self._tiers: list[Callable[[], list[Pair]]] = []

    def comparisons(self, guess: Guess) -> Iterator[Lemma]:
        """Lemmas that relate products already in the problem."""
        products = self._abstraction.products()
        if all(guess.values[m] == guess.of_monomial(m[:1]) * guess.of_monomial(m[1:]) for m in products):
            return
        for tier in self._candidates():
            if violated := [lemma for d, m in tier if (lemma := self._violated(d, m, guess))]:
                yield from violated
                return

    def substitutions(self, guess: Guess) -> Iterator[Lemma]:
        """Lemmas that rewrite a factor by something that it equals, which brings in new products."""
        equal = [p for p in self._abstraction.equations if guess.of_polynomial(p) == 0]
        equal += self._twins(guess)
        for product in self._abstraction.products():
            for zero in equal:
                for part, weight in poly.varying(zero):
                    rest = poly.cofactor(product, part)
                    if (
                        rest
                        and abs(weight) == 1
                        and len(rest) + len(poly.leading(zero)[0]) <= _HIGHEST_DEGREE
                    ):
                        yield Lemma(lemmas.vanish, (self._term(zero), self._term(poly.single(rest))))

    def _twins(self, guess: Guess) -> Iterator[Polynomial]:
        """Differences of like factors that are guessed equal, such as two threads' copies of a stride."""
        numbered = self._abstraction.algebra.terms.numbered
        factors = dict.fromkeys(numbered[atom] for m in self._abstraction.products() for atom in m)
        for s, t in combinations(factors, 2):
            alike = s.head == t.head or (s.is_unknown and t.is_unknown)
            fixed = isinstance(s.head, Param | Special) and isinstance(t.head, Param | Special)
            if alike and not fixed and guess(s) == guess(t):
                yield poly.primitive(self._abstraction.algebra.polynomial(s - t))

    def _candidates(self) -> Iterator[list[Pair]]:
        """In tiers, the likeliest first. The later ones are long, and are listed only when reached."""
        abstraction = self._abstraction
        state = len(abstraction.monomials), len(abstraction.literals)
        if state != self._state:
            products = abstraction.products()
            cofactors = {m: list(others) for m, others in abstraction.cofactors.items()}
            for m, others in _monomial_cofactors(products).items():
                cofactors[m] = list(dict.fromkeys(cofactors.get(m, []) + others))
            literals = [literal for literal in abstraction.literals if literal.decided is None]
            tiers = (
                _squares(abstraction.cofactors),
                self._digits(literals, list(cofactors)),
                _bounds(literals, cofactors, products),
                ((poly.subtract(p, q), m) for m, ps in cofactors.items() for p, q in combinations(ps, 2)),
            )
            self._state, self._tiers = state, [cache(partial(_distinct, tier)) for tier in tiers]
        return (tier() for tier in self._tiers)

    def _digits(self, literals: list[Nonneg], factors: list[Polynomial]) -> Iterator[Pair]:
        """Divides each polynomial by each factor, and each quotient again."""
        pending = list(dict.fromkeys(poly.primitive(literal.polynomial) for literal in literals))
        seen = set(pending)
        for p in pending:
            if len(poly.leading(p)[0]) > 1:
                for m in factors:
                    if poly.varying(d := self._quotient(p, m)):
                        yield d, m
                        if d not in seen and len(pending) < _MOST_CANDIDATES // len(factors):
                            seen.add(d)
                            pending.append(d)

    def _violated(self, d: Polynomial, m: Polynomial, guess: Guess) -> Lemma | None:
        gap, size = guess.of_polynomial(d), guess.of_polynomial(m)
        product = guess.of_polynomial(self._multiply(d, m))
        if product == gap * size:
            return None
        if size < 0:
            m, size, product = poly.scale(m, -1), -size, -product
        if gap == 0 or (product < size if gap > 0 else product > -size):
            return Lemma(lemmas.scale, (self._term(d), self._term(m)))
        if abs(gap) <= _NEARBY and abs(poly.constant_of(d) - gap) <= _NEARBY:
            return Lemma(lemmas.scale, (self._term(poly.subtract(d, poly.constant(gap))), self._term(m)))
        return None


def _squares(written: Mapping[Polynomial, Iterable[Polynomial]]) -> Iterator[Pair]:
    """Two triangular numbers, or squares, differ by a multiple of the difference of their sides."""
    sides = [p for p, others in written.items() if not poly.constant_of(p) and p in map(poly.varying, others)]
    for p, q in combinations(sides, 2):
        both = poly.add(p, q)
        yield poly.subtract(p, q), both
        for width in (other for other in written[p] if other in written[q]):  # rows that shrink from it
            left = poly.subtract(poly.scale(width, 2), both)
            yield from ((poly.subtract(p, q), poly.add(left, poly.constant(-k))) for k in range(4))


def _monomial_cofactors(products: list[Monomial]) -> dict[Polynomial, list[Polynomial]]:
    """Factors that are one atom, or one product that occurs within another."""
    factors = dict.fromkeys([*((atom,) for product in products for atom in product), *products])
    found = {
        poly.single(factor): [
            poly.single(rest) for product in products if (rest := poly.cofactor(product, factor))
        ]
        for factor in factors
    }
    return {factor: others for factor, others in found.items() if others}


def _bounds(
    literals: list[Nonneg], cofactors: dict[Polynomial, list[Polynomial]], products: list[Monomial]
) -> Iterator[Pair]:
    """Each inequality times a factor, where that gives only products that are there already."""
    for m, others in cofactors.items():
        lead = poly.leading(m)[0]
        multiplied = {rest for product in products if (rest := poly.cofactor(product, lead))}
        yield from ((d, m) for d in others)
        for literal in literals:
            if literal.monomials <= multiplied:
                yield poly.add(literal.polynomial, poly.constant(1)), m


def _distinct(pairs: Iterable[Pair]) -> list[Pair]:
    return list(
        dict.fromkeys((poly.primitive(d), m) for d, m in islice(pairs, _MOST_CANDIDATES) if poly.varying(d))
    )
