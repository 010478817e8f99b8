"""Finds the lemmas about wraps, shifts, bit operations and opaque terms that z3's model violates."""

from collections.abc import Iterator, Sequence
from itertools import combinations, permutations, product

from cuq_lsp.kernel.evaluate import count, wrap
from cuq_lsp.kernel.expr import BitCount, Op
from cuq_lsp.prove.arith import lemmas
from cuq_lsp.prove.arith import polynomial as poly
from cuq_lsp.prove.arith.abstraction import Abstraction, Guess, mask_steps
from cuq_lsp.prove.arith.counts import count_lemmas
from cuq_lsp.prove.arith.lemmas import LARGEST_EXPONENT, Lemma
from cuq_lsp.prove.arith.terms import SELECT, Head, Term, WrapTo

_LARGEST_GUESSED_MASK = 1024
_LARGEST_ODD_STRIDE = 1 << 24
_WIDTHS = (32, 64)
_MINUS_ONES = [(1 << width) - 1 for width in _WIDTHS]


def general_lemmas(abstraction: Abstraction, guess: Guess, for_model: bool) -> Iterator[Lemma]:
    """There are finitely many of these for a goal."""
    by_head = _by_head(abstraction)
    for head, atoms in by_head.items():
        if head != SELECT:
            yield from _congruences(atoms, guess)
        if isinstance(head, WrapTo):
            wrong = (t for t in atoms if guess(t) != wrap(head.bits, head.signed, guess(t.operands[0])))
            yield from (
                Lemma(lemmas.wrapping, (t,)) for t in wrong if for_model or not _is_hash(abstraction, t)
            )
        if isinstance(head, BitCount):
            for t, width in product(atoms, _WIDTHS):
                if guess(t) > width:
                    yield Lemma(lemmas.count_bound, (t, t.table.make(width)))
    powers = _powers(by_head)
    yield from _power_orders(powers, guess)
    yield from count_lemmas(by_head, powers, guess)
    yield from _xor_lemmas(by_head.get(Op.XOR, []), by_head.get(Op.AND, []), guess)
    for t in by_head.get(Op.AND, []):
        yield from _and_lemmas(t, powers, guess)


def length_lemmas(abstraction: Abstraction) -> Iterator[Lemma]:
    """Each count of ones brings in a length, whose meaning is seldom needed and brings in a power."""
    return (Lemma(lemmas.meaning, (t,)) for t in abstraction.atoms if t.head is BitCount.LENGTH)


def value_lemmas(abstraction: Abstraction, guess: Guess) -> Iterator[Lemma]:
    """These pin an atom down for the guessed value of an operand, so they go through cases one by one."""
    by_head = _by_head(abstraction)
    powers = _powers(by_head)
    for t in powers:
        exponent, size, number = guess(t.operands[1]), guess(t), t.table.make
        if exponent >= 0 and (exponent > LARGEST_EXPONENT or size != 1 << exponent):
            for near in dict.fromkeys((exponent, size.bit_length(), size.bit_length() - 1)):
                if 0 <= near <= LARGEST_EXPONENT:
                    yield Lemma(lemmas.power_order, (number(0), t.operands[1], number(near)))
    for s, t in combinations(powers, 2):
        low, high = sorted((s.operands[1], t.operands[1]), key=guess)
        if s.table.make(Op.SUB, high, low).size < 8:
            yield Lemma(lemmas.power_order, (low, high, high - low))
    for t in by_head.get(Op.AND, []):
        a, b = t.operands
        if guess(t) != guess(a) & guess(b) and abs(guess(b)) <= _LARGEST_GUESSED_MASK:
            yield from mask_steps(a, b, guess(b))
    for what in BitCount:
        for t in by_head.get(what, []):
            if guess(t) > count(what, guess(t.operands[0])):
                yield Lemma(lemmas.count_bound, (t, t.table.make(guess(t.operands[0]).bit_length())))


def _is_hash(abstraction: Abstraction, wrapped: Term) -> bool:
    """Its range is all that a proof needs, and z3 takes seconds over its exact value."""
    summands = poly.varying(abstraction.algebra.polynomial(wrapped.operands[0]))
    return any(k % 2 and k not in _MINUS_ONES and abs(k) > _LARGEST_ODD_STRIDE for _, k in summands)


def _by_head(abstraction: Abstraction) -> dict[Head, list[Term]]:
    groups: dict[Head, list[Term]] = {}
    for atom in abstraction.atoms:
        if atom.operands:
            groups.setdefault(atom.head, []).append(atom)
    return groups


def _powers(by_head: dict[Head, list[Term]]) -> list[Term]:
    shifts = by_head.get(Op.SHL, [])
    return [t for t in shifts if t.operands[0].head == 1 and not isinstance(t.operands[1].head, int)]


def _congruences(atoms: Sequence[Term], guess: Guess) -> Iterator[Lemma]:
    first: dict[tuple[int, ...], Term] = {}
    for t in atoms:
        s = first.setdefault(tuple(map(guess, t.operands)), t)
        if guess(s) != guess(t):
            yield Lemma(lemmas.congruent, (s, t))


def _power_orders(powers: Sequence[Term], guess: Guess) -> Iterator[Lemma]:
    for t in powers:
        if guess(t.operands[1]) == 0 and guess(t) != 1:
            yield Lemma(lemmas.power_order, (t.table.make(0), t.operands[1], t.table.make(0)))
    for s, t in permutations(powers, 2):
        j, k = s.operands[1], t.operands[1]
        gap = guess(k) - guess(j)
        if guess(j) >= 0 and gap > 0 and (guess(t) < 2 * guess(s) or (gap == 1 and guess(t) > 2 * guess(s))):
            yield Lemma(lemmas.power_order, (j, k, j.table.make(1)))


def _xor_lemmas(xors: Sequence[Term], ands: Sequence[Term], guess: Guess) -> Iterator[Lemma]:
    for s, t in product(xors, [*xors, *ands]):
        (a, b), (c, d) = map(guess, s.operands), map(guess, t.operands)
        if b != d or s is t:
            continue
        if t.head is Op.AND:
            if guess(s) == c and guess(t) != b - guess(s.operands[0].apply(Op.AND, s.operands[1])):
                yield Lemma(lemmas.xor_mask, s.operands + t.operands)
        elif (guess(s) == guess(t) and a != c) or (guess(s) == c and guess(t) != a):
            yield Lemma(lemmas.xor_cancel, s.operands + t.operands)


def _and_lemmas(t: Term, powers: Sequence[Term], guess: Guess) -> Iterator[Lemma]:
    left, right = t.operands
    a, b = guess(left), guess(right)
    if isinstance(left.head, int) or isinstance(right.head, int):
        return
    exponents = [(power.operands[1], guess(power)) for power in powers]
    for k, size in exponents:
        if b == size:
            yield Lemma(lemmas.one_bit, (left, right, k))
        if b + 1 == size:
            yield Lemma(lemmas.low_mask, (left, right, k))
        if guess(t) != a & b and size in (a, a + 1):
            yield Lemma(lemmas.commute, (t,))
    width = max(a, b).bit_length()
    if width <= LARGEST_EXPONENT:
        exponents.append((t.table.make(width), 1 << width))
    for k, size in exponents:
        if min(a, b) >= 0 and max(a, b) < size <= a + b - guess(t):
            yield Lemma(lemmas.bit_range, (left, right, k))
