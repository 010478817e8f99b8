"""Guesses the thread and the loop trips that give an offset. A wrong guess only loses a proof."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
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


@dataclass(frozen=True)
class _Number:
    """`value` is `base` and, in units, each part times its stride."""

    value: Term
    base: Polynomial
    unit: int
    strides: dict[Term, Polynomial]  # the largest first
    falling: dict[Term, int]  # these parts count down from a last value, as in `1 - step % 2`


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

    def matches(self, offset: Term, width: int, byte: Term) -> list[Term]:
        """That each part of the offset is the byte's digit, if this puts the byte in the access."""
        number = self._number(offset, byte, width)
        if number.unit != width or not _nested_sizes(number.strides.values()):
            return []
        return [part.eq(digit) for part, digit in self._digits_of(number).items()]

    def _split(self, term: Term, value: Term, width: int = 1) -> dict[Term, Term]:
        number = self._number(term, value, width)
        if not number.strides:
            return {}
        (top, first), unit = next(iter(number.strides.items())), number.unit
        constant, extent = polynomial.constant_of(number.base), self._extents.get(top)
        # Neighbouring fields, and the rounds of an unrolled loop, should give one and the same term.
        spare = constant % unit if constant % unit + width <= unit else 0
        if extent and not polynomial.varying(first):
            spare = constant - (constant - spare) % (extent * unit * polynomial.constant_of(first))
        digits = self._digits_of(
            replace(number, base=polynomial.add(number.base, polynomial.constant(-spare)))
        )
        if extent := extent or (top not in number.falling and _values(top)):
            digits[top] %= extent
        return digits

    def _number(self, term: Term, value: Term, width: int) -> _Number:
        term = self._in_digits(term)
        base, strides = self._parts(term)
        if strides and all(self._size(stride) < 0 for stride in strides.values()):
            term, value = self._formulas.false - term, self._formulas.make(width - 1) - value
            base, strides = self._parts(term)
        falling = {part: n - 1 for part in strides if self._size(strides[part]) < 0 and (n := _values(part))}
        for part, last in falling.items():
            base = polynomial.add(base, polynomial.scale(strides[part], last))
            strides[part] = polynomial.scale(strides[part], -1)
        order = sorted(strides, key=lambda part: (-self._size(strides[part]), not self._varies(part)))
        unit = gcd(*map(polynomial.content, strides.values()))
        return _Number(
            value, base, unit, {part: _scaled_down(strides[part], unit) for part in order}, falling
        )

    def _digits_of(self, number: _Number) -> dict[Term, Term]:
        if sizes := _nested_sizes(number.strides.values()):
            digits = dict(zip(number.strides, self._from_below(number, sizes), strict=True))
        else:
            digits, rest = {}, self._units(number.value, number.base, number.unit)
            for part, stride in zip(
                number.strides, map(self._algebra.term, number.strides.values()), strict=True
            ):
                digits[part] = _divided(rest, stride)
                rest = self._formulas.false if stride.head == 1 else rest % stride
        return digits | {
            part: self._formulas.make(last) - digits[part] for part, last in number.falling.items()
        }

    def _from_below(self, number: _Number, sizes: Sequence[int]) -> list[Term]:
        """A digit is one term whatever stands above it, so the stages of a buffer share the lower ones."""
        top = sizes[0] * number.unit
        above = tuple((monomial, k) for monomial, k in number.base if k % top == 0)
        rest, digits = (
            self._units(number.value, polynomial.subtract(number.base, above), number.unit),
            list[Term](),
        )
        for smaller, larger in pairwise(reversed(sizes)):
            digits.insert(0, rest % (larger // smaller))
            rest //= larger // smaller
        return [rest - self._algebra.term(_scaled_down(above, top)) if above else rest, *digits]

    def _units(self, value: Term, base: Polynomial, unit: int) -> Term:
        """By which the value lies above the base."""
        return _divided(value - self._algebra.term(base) if base else value, self._formulas.make(unit))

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


def _scaled_down(p: Polynomial, divisor: int) -> Polynomial:
    return tuple((monomial, k // divisor) for monomial, k in p)


def _nested_sizes(strides: Collection[Polynomial]) -> list[int]:
    """The strides, if there are several and each is a constant multiple of the next."""
    sizes = [0 if polynomial.varying(each) else polynomial.constant_of(each) for each in strides]
    is_nested = all(0 < b < a and a % b == 0 for a, b in pairwise(sizes))
    return sizes if len(sizes) > 1 and is_nested else []


def _values(part: Term) -> int | None:
    """How many a remainder has."""
    divisor = part.operands[1].head if part.head is Op.MOD else None
    return divisor if isinstance(divisor, int) else None


def _divided(number: Term, divisor: Term) -> Term:
    return number if divisor.head == 1 else number // divisor


def _typical(leaf: Leaf) -> int:
    is_block = isinstance(leaf, Special) and leaf.geometry is Geometry.BLOCK_DIM
    return _TYPICAL_SIZE if is_block else _TYPICAL_SIZE**2
