"""Bounds a polynomial from above, over all threads and loop trips, in terms of the launch alone.

Each step removes the innermost varying atom, by a guard or by what its operator implies: under
`row < m && col < n`, `row * n + col` becomes `m * n - 1`. The result is a guess, which is then proved.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, lru_cache
from itertools import islice
from math import prod
from typing import NamedTuple

from cuq_lsp.kernel.expr import BitCount, Geometry, Op, Param, Special, Var
from cuq_lsp.prove.arith import polynomial as poly
from cuq_lsp.prove.arith.formula import Algebra, Disj, Fact, Nonneg, equation
from cuq_lsp.prove.arith.polynomial import Polynomial
from cuq_lsp.prove.arith.terms import SELECT, Term, WrapTo

_MOST_STEPS = 300
_MOST_GUARDS = 4  # tried for one atom, the innermost first
_TYPE_LIMIT = 1 << 24  # a constant this large is the limit of a type, and bounds nothing of use
_SPELLED = (Op.ADD, Op.SUB, Op.MUL, Op.DIV, Op.MOD, Op.QUOT, Op.REM, Op.MIN, Op.MAX, Op.SHL, Op.SHR, Op.AND)
_TESTS = (Op.EQ, Op.NE, Op.LT, Op.LE, Op.BOTH, Op.EITHER)
_DIVISIONS, _REMAINDERS = (Op.DIV, Op.QUOT), (Op.MOD, Op.REM)
# These tell the sign of a factor, and which of two bounds is less.
_TYPICAL_ARGUMENT, _TYPICAL_ELEMENT, _TYPICAL_GRID = 2**12, 2**16, 2**40
_TYPICAL_BLOCK = 256

Product = tuple[Polynomial, Polynomial]


class Bound(NamedTuple):
    cases: tuple[Polynomial, ...]  # their greatest
    products: tuple[Product, ...] = ()  # of factors that are not negative, which the steps have added
    slack: int = 0  # how many steps drew on the launch's size, or brought in another varying atom


class _Path(NamedTuple):
    guards: tuple[Polynomial, ...]  # none is negative; the innermost comes first
    removed: frozenset[Term] = frozenset()
    kept: Term | None = None  # the one element that may stay


class Maximiser:
    """`is_element` tells the loaded values that may stay in a bound, one at a time."""

    def __init__(self, algebra: Algebra, indices: Sequence[Term], is_element: Callable[[Term], bool]) -> None:
        self._algebra, self._is_element = algebra, is_element
        self._atoms, self._of = algebra.terms.numbered, algebra.polynomial
        self.atoms_of, self._depth = cache(self._atoms_of), cache(_depth)
        self._indices = self.inequalities(indices)
        self._steps, self._takes_minimum, self._given = 0, False, set[Term]()

    def maximum(self, p: Polynomial, facts: Sequence[Term], takes_minimum: bool) -> Bound | None:
        """The facts stand innermost first."""
        self._steps, self._takes_minimum = 0, takes_minimum
        self._given = {part for atom in self.atoms_of(p) for part in atom.subterms()}
        return self._maximum(p, _Path(self.inequalities(facts) + self._indices))

    def inequalities(self, facts: Iterable[Term], wanted: bool = True) -> tuple[Polynomial, ...]:
        parts = (part for fact in facts for part in self._algebra.formula(fact, wanted).facts)
        found = (q for part in parts for q in self._guessed(part))
        return tuple(dict.fromkeys(q for q in found if q and abs(poly.constant_of(q)) < _TYPE_LIMIT))

    def _guessed(self, fact: Fact) -> Iterator[Polynomial | None]:
        if isinstance(fact, Nonneg):
            yield (q := fact.polynomial)
            wraps = (atom for atom in self.atoms_of(q) if isinstance(atom.head, WrapTo))
            for atom in (atom for atom in wraps if not self._is_element(atom)):
                gap = poly.subtract(self._of(atom.operands[0]), self._of(atom))
                yield poly.add(q, poly.multiply(_factor(q, atom.number), gap))
        elif zero := equation(fact.alternatives[-1]):  # an invariant that holds while its loop goes on
            yield from (zero, poly.scale(zero, -1))
        else:
            yield _above_zero(fact) or self._short_of_end(fact)

    def _short_of_end(self, either: Disj) -> Polynomial | None:
        """An iterator that has not reached its end is a whole element short of it."""
        sides = [side.polynomial for side in (either.left, either.right) if isinstance(side, Nonneg)]
        if len(sides) != 2 or poly.add(*sides) != poly.constant(-2):
            return None
        cursor = max(self.atoms_of(sides[0]), key=self._depth)
        for side in sides if isinstance(cursor.head, Var) else ():
            if ((cursor.number,), -1) in side:
                distance = poly.add(side, poly.constant(1))
                end = poly.add(distance, self._of(cursor))
                return poly.subtract(distance, poly.constant(poly.content(end))) if end else None
        return None

    def _atoms_of(self, p: Polynomial) -> frozenset[Term]:
        return frozenset([self._atoms[atom] for monomial, _ in p for atom in monomial])

    def _maximum(self, p: Polynomial, path: _Path) -> Bound | None:
        self._steps += 1
        varying = [atom for atom in self.atoms_of(p) if not self._is_fixed(atom, path.kept)]
        if not varying:
            return Bound((p,))
        atom = max(varying, key=self._depth)
        factor = _factor(p, atom.number)
        if self._steps > _MOST_STEPS:
            return None
        is_squared = atom in self.atoms_of(factor)  # then a step removes one power of it
        upward = self._typical(factor) > 0
        inner = path if is_squared else path._replace(removed=path.removed | {atom})
        usable = (
            each for each in self._guards(atom, upward, path) if _divides(_factor(each, atom.number), factor)
        )
        guards = islice(usable, _MOST_GUARDS)
        bounds = [self._by_guard(p, atom, guard, inner) for guard in guards]
        if not any(bounds) and path.kept is None and self._is_element(atom):
            return self._maximum(p, path._replace(kept=atom))
        bounds += self._by_operator(p, atom, upward, inner)
        return self._least([bound for bound in bounds if bound])

    def _least(self, bounds: list[Bound]) -> Bound | None:
        """A constant beside an argument, as from the block's size and `t < n`, gives their minimum."""
        if not bounds:
            return None
        best, *others = sorted(bounds, key=self._rank)
        if not (self._takes_minimum and others and len(best.cases + others[0].cases) == 2):
            return best
        [first], [second] = best.cases, others[0].cases
        common = tuple(summand for summand in first if summand in second)
        a, b = sorted((poly.subtract(p, common) for p in (first, second)), key=lambda p: len(poly.varying(p)))
        if not a:  # the simpler is within the other for some sizes, and is what a caller expects
            return best if first == common else others[0]
        if poly.varying(a) or not poly.varying(b) or self._typical(b) > _TYPICAL_GRID // 2:
            return best
        unit = poly.content(a + b)
        constant, other = (spelled(self._algebra, ((m, k // unit) for m, k in p)) for p in (a, b))
        least = poly.add(common, poly.scale(self._of(other.apply(Op.MIN, constant)), unit))
        return Bound((least,), best.products + others[0].products, best.slack)

    def _rank(self, bound: Bound) -> tuple[bool, bool, int, int]:
        """One that settles the claim is best. Then the kernel's guards come before the size of the launch."""
        is_met = all(not poly.varying(p) and poly.constant_of(p) <= 0 for p in bound.cases)
        atoms = (atom for p in bound.cases for atom in self.atoms_of(p))
        of_grid = any(self._typical_atom(atom) > _TYPICAL_GRID >> 16 for atom in atoms)
        return not is_met, of_grid, bound.slack, max(map(self._typical, bound.cases))

    def _guards(self, atom: Term, upward: bool, path: _Path) -> Iterator[Polynomial]:
        for guard in path.guards:
            if not (weight := _factor(guard, atom.number)):
                continue
            # The range of a loaded byte says less than a condition on the elements does.
            is_range = self._is_element(atom) and guard[1:] == (((atom.number,), -1),)
            if is_range and poly.constant_of(guard) in (255, 65535):
                continue
            if (
                atom not in self.atoms_of(weight)
                and path.removed.isdisjoint(self.atoms_of(guard))
                and (self._typical(weight) < 0) == upward
            ):
                yield guard

    def _by_guard(self, p: Polynomial, atom: Term, guard: Polynomial, path: _Path) -> Bound | None:
        factor, weight = (_factor(each, atom.number) for each in (p, guard))
        times = poly.scale(poly.quotient(factor, weight), -1)
        if not poly.add(factor, poly.multiply(times, weight)):
            bound = self._plus(p, (times, guard), path)
            fresh = self.atoms_of(guard) - self.atoms_of(p)
            is_loose = guard in self._indices or not all(self._is_fixed(each, path.kept) for each in fresh)
            return bound and bound._replace(slack=bound.slack + is_loose)
        step, rest = poly.constant_of(weight), poly.subtract(guard, poly.multiply(weight, self._of(atom)))
        most = self._divided(rest, poly.constant(abs(step)))
        return self._replacing(p, atom, most if step < 0 else poly.scale(most, -1), path)

    def _replacing(self, p: Polynomial, atom: Term, value: Polynomial, path: _Path) -> Bound | None:
        factor = _factor(p, atom.number)
        sign = 1 if self._typical(factor) > 0 else -1
        gap = poly.subtract(value, self._of(atom))
        return self._plus(p, (poly.scale(factor, sign), poly.scale(gap, sign)), path)

    def _plus(self, p: Polynomial, product: Product, path: _Path) -> Bound | None:
        bound = self._maximum(poly.add(p, poly.multiply(*product)), path)
        is_linear = not all(map(poly.varying, product))
        return bound if is_linear or not bound else bound._replace(products=(product, *bound.products))

    def _by_operator(self, p: Polynomial, atom: Term, upward: bool, path: _Path) -> Iterator[Bound | None]:
        def after(value: Polynomial, facts: tuple[Polynomial, ...] = ()) -> Bound | None:
            return self._replacing(p, atom, value, path._replace(guards=facts + path.guards))

        parts = [self._of(operand) for operand in atom.operands]
        if atom.head is SELECT:
            ways = (self.inequalities(atom.operands[:1], way) for way in (True, False))
            yield _of_all(map(after, parts[1:], ways))
        elif atom.head is (Op.MAX if upward else Op.MIN):
            # A loop whose count is `max(x, 0)` does not run at 0.
            yield _of_all(after(part) for part in parts if part or atom in self._given)
        elif atom.head in _DIVISIONS and upward:
            factor = _factor(p, atom.number)
            if parts[1] and poly.multiply(poly.quotient(factor, parts[1]), parts[1]) == factor:
                yield self._by_guard(
                    p, atom, poly.subtract(parts[0], poly.multiply(parts[1], self._of(atom))), path
                )
            divisor = parts[1] if self._is_fixed(atom.operands[1], path.kept) else poly.constant(1)
            if most := self._maximum(parts[0], path):
                whole = _of_all(after(self._divided(each, divisor)) for each in most.cases)
                yield whole and Bound(whole.cases, whole.products + most.products, whole.slack + most.slack)
        else:
            yield from map(after, self._ceilings(atom, parts, path) if upward else self._floors(atom, parts))

    def _ceilings(self, atom: Term, parts: list[Polynomial], path: _Path) -> Iterator[Polynomial]:
        head = atom.head
        if head in _REMAINDERS:
            yield poly.subtract(parts[1], poly.constant(1))
        if head in (*_REMAINDERS, Op.SHR) or isinstance(head, WrapTo):
            yield parts[0]
        if head in (Op.MIN, Op.AND):
            yield from parts
        elif isinstance(head, WrapTo) and 1 << head.bits < _TYPE_LIMIT:
            yield poly.constant(head.lowest + (1 << head.bits) - 1)
        elif head in _TESTS or isinstance(head, BitCount):
            yield poly.constant(1 if head in _TESTS else 64)
        elif head in (Op.OR, Op.XOR, Op.SHL):
            left, right = (self._constant_maximum(part, path) for part in parts)
            if head is Op.SHL:
                yield from [poly.scale(parts[0], 1 << right)] if right is not None and 0 <= right < 64 else []
            elif left is not None and right is not None:
                yield poly.constant((1 << max(left, right).bit_length()) - 1)
            else:
                yield poly.add(*parts)

    def _floors(self, atom: Term, parts: list[Polynomial]) -> Iterator[Polynomial]:
        if atom.head is Op.MAX or (isinstance(atom.head, WrapTo) and atom.head.signed):
            yield from parts
        elif not atom.is_unknown:
            yield poly.ZERO

    def _constant_maximum(self, p: Polynomial, path: _Path) -> int | None:
        bound = self._maximum(p, path)
        return (
            None
            if not bound or any(map(poly.varying, bound.cases))
            else max(map(poly.constant_of, bound.cases))
        )

    def _divided(self, p: Polynomial, divisor: Polynomial) -> Polynomial:
        """Rounded down. Takes out what divides exactly: `(m * n - 1) / n` is `m - 1`."""
        if not divisor:
            return p
        whole = poly.quotient(p, divisor)
        rest = poly.subtract(p, poly.multiply(whole, divisor))
        if not poly.varying(rest) and not poly.varying(divisor):
            return poly.add(whole, poly.constant(poly.constant_of(rest) // poly.constant_of(divisor)))
        if rest in (poly.ZERO, poly.constant(-1)):
            return poly.add(whole, rest)
        # `(n + 31) / 32 - 1` is `(n - 1) / 32`, with no operand below zero.
        borrowed = 0 if poly.varying(divisor) else max(-(poly.constant_of(p) // poly.constant_of(divisor)), 0)
        raised = poly.add(p, poly.scale(divisor, borrowed))
        quotient = self._of(spelled(self._algebra, raised) // self._algebra.term(divisor))
        return poly.subtract(quotient, poly.constant(borrowed))

    def _is_fixed(self, term: Term, kept: Term | None) -> bool:
        """The same in all threads, and something that a comment can spell."""
        if term is kept or isinstance(term.head, int | Param):
            return True
        if isinstance(term.head, Special):
            return term.head.geometry in (Geometry.BLOCK_DIM, Geometry.GRID_DIM)
        return term.head in _SPELLED and all(self._is_fixed(operand, kept) for operand in term.operands)

    def _typical(self, p: Polynomial) -> int:
        return sum(k * prod(self._typical_atom(self._atoms[atom]) for atom in monomial) for monomial, k in p)

    def _typical_atom(self, atom: Term) -> int:
        if isinstance(atom.head, Special):
            is_of_grid = atom.head.geometry in (Geometry.GRID_DIM, Geometry.BLOCK_IDX)
            return _TYPICAL_GRID if is_of_grid else _TYPICAL_BLOCK
        if atom.head in (*_DIVISIONS, *_REMAINDERS, Op.MIN, Op.MAX):
            left, right = (self._typical(self._of(operand)) for operand in atom.operands)
            if atom.head in _DIVISIONS:
                return max(left // (right or 1), 1)
            return max(left, right) if atom.head is Op.MAX else min(left, right)
        return _TYPICAL_ELEMENT if self._is_element(atom) else _TYPICAL_ARGUMENT


def spelled(algebra: Algebra, summands: Iterable[tuple[poly.Monomial, int]]) -> Term:
    """With the constant last."""
    return algebra.term(tuple(sorted(summands, key=lambda summand: not summand[0])))


def _above_zero(either: Disj) -> Polynomial | None:
    """A sum of natural numbers that is not 0 is at least 1."""
    sides = [side.polynomial for side in (either.left, either.right) if isinstance(side, Nonneg)]
    sums = (side for side in sides if all(k > 0 for _, k in poly.varying(side)))
    return (
        next(sums, None) if len(sides) == 2 and {poly.constant_of(side) for side in sides} == {-1} else None
    )


def _depth(atom: Term) -> tuple[int, int, int]:
    """Later variables are those of inner loops, and a thread lies within its block."""
    ranks = (
        head.index if isinstance(head, Var) else -(head.geometry is not Geometry.THREAD_IDX)
        for unknown in atom.unknowns
        if isinstance(head := unknown.head, Var | Special)
    )
    return max(ranks, default=-2), atom.size, atom.number


@lru_cache(maxsize=4096)
def _factor(p: Polynomial, atom: int) -> Polynomial:
    """What multiplies the atom."""
    return poly.total(
        (rest, k) for monomial, k in p if (rest := poly.cofactor(monomial, (atom,))) is not None
    )


@lru_cache(maxsize=1024)
def _divides(weight: Polynomial, factor: Polynomial) -> bool:
    """Or is a constant, by which a guard can be divided."""
    return not poly.varying(weight) or poly.multiply(poly.quotient(factor, weight), weight) == factor


def _of_all(cases: Iterable[Bound | None]) -> Bound | None:
    joined = Bound(())
    for case in cases:
        if case is None:
            return None
        distinct = tuple(dict.fromkeys(joined.cases + case.cases))
        joined = Bound(distinct, joined.products + case.products, max(joined.slack, case.slack))
    return joined
