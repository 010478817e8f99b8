"""Guesses the thread and the loop trips that give an offset. A wrong guess only loses a proof."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from math import gcd

from cuq_lsp.kernel.evaluate import Leaf, evaluate
from cuq_lsp.kernel.expr import Geometry, Op, Special, Var
from cuq_lsp.prove.arith import polynomial
from cuq_lsp.prove.arith.formula import Algebra
from cuq_lsp.prove.arith.polynomial import Polynomial
from cuq_lsp.prove.arith.terms import SELECT, Term, WrapTo
from cuq_lsp.prove.phases.formulas import Formulas, Renaming
from cuq_lsp.prove.phases.obligations import constants_of

_TYPICAL_SIZE = 64  # only to put strides in order


class Inversion:
    """Reads a sum as a number whose digits are its varying parts, the one with the largest stride first."""

    def __init__(
        self,
        formulas: Formulas,
        wanted: Collection[Term],
        given: Collection[Term],
        extents: Mapping[Term, int],
    ) -> None:
        """The solution may mention the `given` variables. `extents` has the block's fixed sizes, by index."""
        self._formulas, self._wanted, self._given, self._extents = formulas, frozenset(wanted), given, extents
        self._algebra = Algebra(formulas)
        self._digits: dict[Term, Term] = {}
        self._shares: dict[Term, list[Term]] = defaultdict(list)

    def solve(self, offset: Term, width: int, byte: Term, guards: Iterable[Term]) -> dict[Term, Term]:
        """For each wanted unknown. One that the offset leaves open comes from the guards, or is 0."""
        digits = self._split(offset, byte, width)
        for guard in guards:
            for part, value in _equations(guard):
                if self._varies(part) and not self._varies(value) and not self._is_open(value):
                    digits.setdefault(part, value)
        self._assign(digits)
        return {unknown: self._total(self._shares[unknown]) for unknown in self._wanted}

    def _split(self, term: Term, value: Term, width: int = 1) -> dict[Term, Term]:
        term = self._in_digits(term)
        base, strides = self._parts(term)
        if not strides:
            return {}
        if all(self._size(stride) < 0 for stride in strides.values()):
            term, value = self._formulas.false - term, self._formulas.make(width - 1) - value
            base, strides = self._parts(term)
        order = sorted(strides, key=lambda part: (-self._size(strides[part]), not self._varies(part)))
        unit = gcd(*map(polynomial.content, strides.values()))
        constant = polynomial.constant_of(base)
        # Neighbouring fields, and the rounds of an unrolled loop, should give one and the same term.
        spare = constant % unit if constant % unit + width <= unit else 0
        extent, first = self._extents.get(order[0]), strides[order[0]]
        if extent and not polynomial.varying(first):
            spare = constant - (constant - spare) % (extent * polynomial.constant_of(first))
        base = polynomial.subtract(base, polynomial.constant(spare))
        rest = _divided(value - self._algebra.term(base) if base else value, self._formulas.make(unit))
        digits = {}
        for part in order:
            stride = self._algebra.term(tuple((monomial, k // unit) for monomial, k in strides[part]))
            digits[part], rest = (
                _divided(rest, stride),
                self._formulas.false if stride.head == 1 else rest % stride,
            )
        if extent:
            digits[order[0]] %= extent
        return digits

    def _in_digits(self, term: Term) -> Term:
        """Spells `x` as quotient and remainder if the sum has one of those too, as padding does."""
        term = self._without_lists(term)
        strides = self._parts(term)[1]
        for part in strides:
            if part.head in (Op.DIV, Op.MOD) and part.operands[0] in strides:
                number, divisor = part.operands
                whole = self._algebra.polynomial(number // divisor * divisor + number % divisor - number)
                return self._algebra.term(
                    polynomial.add(
                        self._algebra.polynomial(term), polynomial.multiply(whole, strides[number])
                    )
                )
        return term

    def _without_lists(self, term: Term) -> Term:
        """A loop over `[t, t + 64]` chooses by its count. Its first two choices give the stride."""
        if term.head is SELECT and term.operands[0].head is Op.EQ and term.operands[0].operands[1].head == 0:
            test, first, rest = term.operands
            second = rest.operands[1] if rest.head is SELECT else rest
            gap = self._algebra.term(self._algebra.polynomial(second - first))
            if self._formulas.variables(test) and self._varies(test) and not self._varies(gap):
                return first + gap * test.operands[0]
        return (
            self._formulas.make(term.head, *map(self._without_lists, term.operands))
            if term.operands
            else term
        )

    def _parts(self, term: Term) -> tuple[Polynomial, dict[Term, Polynomial]]:
        """What is the same for all, and each other part with its stride."""
        base, strides = polynomial.ZERO, dict[Term, Polynomial]()
        for monomial, k in self._algebra.polynomial(term):
            factors = [self._formulas.numbered[atom] for atom in monomial]
            part = next(filter(self._varies, factors), None) or next(filter(self._is_open, factors), None)
            if part is None:
                base = polynomial.add(base, ((monomial, k),))
                continue
            factors.remove(part)
            scale = gcd(*(constants_of(part) or (1,))) or 1
            stride = ((tuple(factor.number for factor in factors), k * scale),)
            strides[part] = polynomial.add(strides.get(part, polynomial.ZERO), stride)
        return base, {part: stride for part, stride in strides.items() if stride}

    def _assign(self, digits: Mapping[Term, Term]) -> None:
        """Quotients and remainders of one number are its digits in turn."""
        self._digits |= digits
        numbers: dict[Term, list[Term]] = defaultdict(list)
        for part, digit in digits.items():
            while part.head in (Op.DIV, Op.MOD) or isinstance(part.head, WrapTo):
                digit = digit * part.operands[1] if part.head is Op.DIV else digit
                part = part.operands[0]
            numbers[part].append(digit)
        for number, shares in numbers.items():
            value = self._total(shares)
            if number in self._wanted:
                self._shares[number].append(value)
            elif number.head is Op.XOR:
                self._unswizzle(number, value)
            elif number.head in (Op.ADD, Op.SUB, Op.MUL) and self._varies(number):
                self._assign(self._split(number, value))

    def _unswizzle(self, mixed: Term, value: Term) -> None:
        for known, unknown in (mixed.operands, mixed.operands[::-1]):
            if not self._varies(key := self._with_digits(known)):
                self._assign({unknown: value.apply(Op.XOR, key)})
                return

    def _with_digits(self, term: Term) -> Term:
        if term in self._digits or not term.operands:
            return self._digits.get(term, term)
        return self._formulas.make(term.head, *map(self._with_digits, term.operands))

    def _total(self, shares: list[Term]) -> Term:
        return self._algebra.term(
            polynomial.total(each for share in shares for each in self._algebra.polynomial(share))
        )

    def _varies(self, term: Term) -> bool:
        return not self._wanted.isdisjoint(term.unknowns)

    def _is_open(self, term: Term) -> bool:
        """Depends on a variable that is not given, such as which of two buffers is in use."""
        return any(isinstance(each.head, Var) and each not in self._given for each in term.unknowns)

    def _size(self, stride: Polynomial) -> int:
        return evaluate(self._formulas.expression(self._algebra.term(stride)), _typical)


def substituted(term: Term, values: Mapping[Term, Term]) -> Term:
    return Renaming(lambda unknown: values.get(unknown, unknown))(term)


def _equations(guard: Term) -> Iterable[tuple[Term, ...]]:
    return (guard.operands, guard.operands[::-1]) if guard.head is Op.EQ else ()


def _divided(number: Term, divisor: Term) -> Term:
    return number if divisor.head == 1 else number // divisor


def _typical(leaf: Leaf) -> int:
    is_block = isinstance(leaf, Special) and leaf.geometry is Geometry.BLOCK_DIM
    return _TYPICAL_SIZE if is_block else _TYPICAL_SIZE**2
