"""Facts about atoms that linear reasoning cannot see. Mirrors `coq/Arith/Lemmas.v`."""

from collections.abc import Callable
from typing import NamedTuple

from cuq_lsp.kernel.expr import BitCount, Op
from cuq_lsp.prove.arith.terms import SELECT, Term, WrapTo

LARGEST_EXPONENT = 256


class Lemma(NamedTuple):
    """The rule's name in Coq is that of its function, in camel case."""

    rule: Callable[..., Term]
    operands: tuple[Term, ...]

    def statement(self) -> Term:
        return self.rule(*self.operands)


def power(k: Term) -> Term:
    if isinstance(k.head, int):
        return k.table.make(1 << k.head if k.head >= 0 else 0)
    return k.table.make(1).apply(Op.SHL, k)


def meaning(t: Term) -> Term:
    zero = t.table.make(0)
    match t.head, t.operands:
        case Op.SHL | Op.SHR, (_, k) if isinstance(k.head, int) and k.head > LARGEST_EXPONENT:
            pass
        case Op() as op, (a, b):
            return _binary_meaning(t, op, a, b)
        case BitCount.ONES, (a,):
            return (zero <= t) & (t <= t.table.make(BitCount.LENGTH, a))
        case BitCount.LENGTH, (a,):
            between = (a < power(t)) & (power(t) <= a * 2)
            return (zero <= t) & (((a <= 0) | between) & ((zero < a) | (t <= 0)))
        case WrapTo(bits) as machine, (a,):
            low, high = t.table.make(machine.lowest), t.table.make(machine.lowest + (1 << bits))
            return (low <= t) & ((t < high) & (t.eq(a) | ((a < low) | (high <= a))))
        case head, (c, a, b) if head == SELECT:
            return (c.eq(0) | t.eq(a)) & (c | t.eq(b))
    return t.table.make(1)


def _binary_meaning(t: Term, op: Op, a: Term, b: Term) -> Term:
    zero = t.table.make(0)
    match op:
        case Op.DIV | Op.MOD:
            q, r = a // b, a % b
            positive, negative = (b <= 0) | ((zero <= r) & (r < b)), (zero <= b) | ((b < r) & (r <= 0))
            return a.eq(b * q + r) & (positive & (negative & (b.ne(0) | q.eq(0))))
        case Op.QUOT | Op.REM:
            q, r = a.apply(Op.QUOT, b), a.apply(Op.REM, b)
            positive, negative = (a < 0) | ((zero <= r) & (r < b)), (zero < a) | ((r <= 0) & (zero < r + b))
            return a.eq(b * q + r) & ((b <= 0) | (positive & negative))
        case Op.MIN:
            return (t <= a) & ((t <= b) & ((a <= t) | (b <= t)))
        case Op.MAX:
            return (a <= t) & ((b <= t) & ((t <= a) | (t <= b)))
        case Op.AND:
            left, right = ((side < 0) | ((zero <= t) & (t <= side)) for side in (a, b))
            return left & (right & ((b.ne(-1) & a.ne(b)) | t.eq(a)))
        case Op.OR:
            return t.eq(a + b - a.apply(Op.AND, b))
        case Op.XOR:
            return t.eq(a + b - a.apply(Op.AND, b) * 2)
        case Op.SHL:
            return (b < 0) | (t.eq(a * power(b)) & (b < power(b)))
        case Op.SHR:
            return (b < 0) | t.eq(a // power(b))
    return (zero <= t) & ((t <= 1) & (((t < 1) | t) & ((zero < t) | t.eq(0))))


def wrapping(t: Term) -> Term:
    assert isinstance(t.head, WrapTo)
    return t.eq((t.operands[0] - t.head.lowest) % (1 << t.head.bits) + t.head.lowest)


def congruent(s: Term, t: Term) -> Term:
    result = s.eq(t)
    for mine, theirs in zip(s.operands[::-1], t.operands[::-1], strict=True):
        result = mine.ne(theirs) | result
    return result


def scale(d: Term, m: Term) -> Term:
    more, less = (d.table.make(0) < d) & (m <= d * m), (d < 0) & (d * m + m <= 0)
    return (m < 0) | (more | (less | (d.eq(0) & (d * m).eq(0))))


def vanish(d: Term, m: Term) -> Term:
    return (d * m).eq(0) | d.ne(0)


def power_order(j: Term, k: Term, gap: Term) -> Term:
    at_least = (k < j + gap) | (power(j) * power(gap) <= power(k))
    at_most = (j + gap < k) | (power(k) <= power(j) * power(gap))
    return (j < 0) | ((gap < 0) | (at_least & at_most))


def commute(t: Term) -> Term:
    return t.eq(t.table.make(t.head, *t.operands[::-1]))


def mask_step(a: Term, b: Term, mask: Term, count: Term) -> Term:
    """The low `count` bits of the constant `mask` must all be equal."""
    assert isinstance(mask.head, int) and isinstance(count.head, int)
    high = (a // power(count)).apply(Op.AND, mask.head >> count.head) * power(count)
    return b.ne(mask) | a.apply(Op.AND, b).eq(a % power(count) + high if mask.head & 1 else high)


def low_mask(a: Term, b: Term, k: Term) -> Term:
    return (k < 0) | ((b + 1).ne(power(k)) | a.apply(Op.AND, b).eq(a % power(k)))


def one_bit(a: Term, b: Term, k: Term) -> Term:
    return (k < 0) | (b.ne(power(k)) | a.apply(Op.AND, b).eq(power(k) * (a // power(k) % 2)))


def bit_range(a: Term, b: Term, k: Term) -> Term:
    union = a + b - a.apply(Op.AND, b)
    return (a < 0) | ((b < 0) | ((power(k) <= a) | ((power(k) <= b) | (union < power(k)))))


def xor_cancel(a: Term, b: Term, other_a: Term, other_b: Term) -> Term:
    mine, theirs = a.apply(Op.XOR, b), other_a.apply(Op.XOR, other_b)
    return b.ne(other_b) | ((mine.ne(theirs) | a.eq(other_a)) & (mine.ne(other_a) | theirs.eq(a)))


def xor_mask(a: Term, b: Term, other_a: Term, other_b: Term) -> Term:
    flipped = other_a.apply(Op.AND, other_b).eq(b - a.apply(Op.AND, b))
    return b.ne(other_b) | (a.apply(Op.XOR, b).ne(other_a) | flipped)


def count_bound(t: Term, k: Term) -> Term:
    return (k < 0) | ((power(k) <= t.operands[0]) | (t <= k))


def ones(a: Term) -> Term:
    return a.table.make(BitCount.ONES, a)


def one_hot(a: Term) -> Term:
    return ones(a).ne(1) | a.eq(power(a.table.make(BitCount.LENGTH, a) - 1))


def lowest_bit(a: Term, b: Term) -> Term:
    return (a <= 0) | ((b + 1).ne(a) | (a.apply(Op.AND, b).ne(0) | ones(a).eq(1)))


def count_half(a: Term, b: Term) -> Term:
    return (b < 0) | ((a < b * 2) | ((b * 2 + 1 < a) | ones(a).eq(ones(b) + a - b * 2)))


def count_power(a: Term, k: Term) -> Term:
    return (k < 0) | (a.ne(power(k)) | ones(a).eq(1))


def low_bits(v: Term, k: Term) -> Term:
    return v.apply(Op.AND, power(k) - 1)


def bit_rank(v: Term, i: Term, j: Term) -> Term:
    rank, more = ones(low_bits(v, i)), low_bits(v, j)
    below = (j <= i) | ((rank < ones(more)) & (v.table.make(0) < more))
    return (v < 0) | ((i < 0) | ((v.apply(Op.SHR, i) % 2).ne(1) | ((rank < ones(v)) & below)))


def between(t: Term) -> Term:
    _, a, b = t.operands
    return ((b < a) | ((a <= t) & (t <= b))) & ((a < b) | ((b <= t) & (t <= a)))
