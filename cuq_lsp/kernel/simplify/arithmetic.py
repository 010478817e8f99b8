"""Products, divisions, bit operations and wrapping, in their plainest form under the bounds."""

from math import gcd, inf

from cuq_lsp.kernel.evaluate import wrap as wrap_value
from cuq_lsp.kernel.intervals import BOOLEAN, LONGEST_SHIFT, Range, of_type, within
from cuq_lsp.kernel.simplify.bounds import KnownBounds
from cuq_lsp.kernel.simplify.conditions import compare, connect, truth
from cuq_lsp.kernel.simplify.terms import (
    FALSE,
    Atom,
    Kind,
    Term,
    add,
    apply,
    constant,
    constant_last,
    is_condition,
    plus,
    scale,
    shrink,
    single,
    subtract,
)


def multiply(left: Term, right: Term) -> Term:
    """Sums are not multiplied out."""
    if not left.parts or not right.parts:
        return scale(left, right.constant) if left.parts else scale(right, left.constant)
    factors = sorted((shrink(left, left.divisor), shrink(right, right.divisor)))
    return scale(apply(Kind.MUL, *factors), left.divisor * right.divisor)


def divide(kind: Kind, left: Term, right: Term, bounds: KnownBounds) -> Term:
    """A quotient or remainder of either sort."""
    if kind in (Kind.QUOT, Kind.REM):
        if bounds.range(left)[0] < 0 or bounds.range(right)[0] < 0:
            return apply(kind, left, right)
        kind = Kind.DIV if kind is Kind.QUOT else Kind.MOD
    if not right.parts and right.constant > 0:
        return _divide_by(kind, left, right.constant, bounds)
    if bounds.is_below(left, right):
        return FALSE if kind is Kind.DIV else left
    return apply(kind, left, right)


def shift(kind: Kind, left: Term, right: Term, bounds: KnownBounds) -> Term:
    if right.parts or not 0 <= right.constant <= LONGEST_SHIFT:
        return apply(kind, left, right)
    power = 1 << right.constant
    return scale(left, power) if kind is Kind.SHL else _divide_by(Kind.DIV, left, power, bounds)


def extreme(kind: Kind, left: Term, right: Term, bounds: KnownBounds) -> Term:
    low, high = bounds.range(subtract(left, right))
    if high <= 0 or low >= 0:
        return left if (high <= 0) == (kind is Kind.MIN) else right
    return apply(kind, *constant_last(left, right))


def bitwise(kind: Kind, left: Term, right: Term, bounds: KnownBounds) -> Term:
    left, right = constant_last(left, right)
    if left == right:
        return FALSE if kind is Kind.XOR else left
    if _are_conditions(left, right, bounds):
        if kind is Kind.XOR:
            return compare(Kind.NE, subtract(left, right), bounds)
        connective = Kind.BOTH if kind is Kind.AND else Kind.EITHER
        return connect(connective, truth(left, bounds), truth(right, bounds), bounds)
    if _share_no_bit(left, right, bounds) or _share_no_bit(right, left, bounds):
        return FALSE if kind is Kind.AND else add(left, right)
    if not right.parts and kind is Kind.AND:
        return _masked(left, right.constant, bounds)
    if not right.parts and kind is Kind.XOR and _flips_all(bounds.range(left), right.constant):
        return subtract(right, left)
    common = gcd(left.divisor, right.divisor)
    if right.parts and kind is Kind.XOR and (unit := common & -common) > 1:  # a swizzle of bytes
        return scale(apply(kind, shrink(left, unit), shrink(right, unit)), unit)
    return apply(kind, left, right)


def wrap(bits: int, signed: bool, operand: Term, bounds: KnownBounds) -> Term:
    allowed = of_type(bits, signed)
    if within(bounds.rough_range(operand), allowed):
        return operand
    congruent = _without_inner_wraps(bits, operand)
    for candidate in dict.fromkeys((operand, congruent)):
        periods = _period(bounds.range(plus(candidate, -int(allowed[0]))), 1 << bits)
        if periods is not None:
            return plus(candidate, -periods << bits)
    return single(Atom(Kind.WRAP, (congruent,), "signed" if signed else "", bits))


def _without_inner_wraps(bits: int, term: Term) -> Term:
    """A term with the same low bits, and with the smallest factors that give them."""
    total = constant(term.constant)
    for atom, factor in term.parts:
        redundant = atom.kind is Kind.WRAP and atom.number >= bits
        total = add(total, atom.arguments[0] if redundant else single(atom), factor)
    parts = ((atom, wrap_value(bits, True, factor - 1) + 1) for atom, factor in total.parts)
    return Term(tuple(part for part in parts if part[1]), wrap_value(bits, True, total.constant))


def _period(values: Range, length: int) -> int | None:
    """The quotient that all the values share, if they do."""
    low, high = values
    return int(low // length) if -inf < low and high < inf and low // length == high // length else None


def _without_inner_remainders(term: Term, divisor: int) -> Term:
    """One with the same remainder, if parts then cancel, as they do in an address that was rounded up."""
    total = constant(term.constant)
    for atom, factor in term.parts:
        modulus = atom.arguments[1] if atom.kind is Kind.MOD else FALSE
        redundant = not modulus.parts and modulus.constant > 0 and factor * modulus.constant % divisor == 0
        total = add(total, atom.arguments[0] if redundant else single(atom), factor)
    return total if len(total.parts) < len(term.parts) else term


def _divide_by(kind: Kind, term: Term, divisor: int, bounds: KnownBounds) -> Term:
    if kind is Kind.MOD and len(term.parts) > 1:
        term = _without_inner_remainders(term, divisor)
    whole = Term(
        tuple(part for part in term.parts if part[1] % divisor == 0),
        0 if term.constant % divisor else term.constant,
    )
    rest = subtract(term, whole)
    common = gcd(divisor, *(factor for _, factor in rest.parts))
    reduced, smaller = shrink(rest, common), divisor // common
    periods = _period(bounds.range(reduced), smaller)
    if kind is Kind.DIV:
        return add(
            shrink(whole, divisor), _quotient(reduced, smaller) if periods is None else constant(periods)
        )
    remainder = _remainder(reduced, smaller) if periods is None else plus(reduced, -periods * smaller)
    return plus(scale(remainder, common), rest.constant % common)


def _quotient(term: Term, divisor: int) -> Term:
    match term.atom:
        case Atom(Kind.DIV, (inner, Term((), first))) if first > 0:
            return apply(Kind.DIV, inner, constant(first * divisor))
    return term if divisor == 1 else apply(Kind.DIV, term, constant(divisor))


def _remainder(term: Term, divisor: int) -> Term:
    match term.atom:
        case Atom(Kind.MOD, (inner, Term((), first))) if first % divisor == 0:
            term = inner
        case Atom(Kind.WRAP, (inner,), _, bits) if (1 << bits) % divisor == 0:
            term = inner
    return apply(Kind.MOD, term, constant(divisor))


def _masked(term: Term, mask: int, bounds: KnownBounds) -> Term:
    """One run of bits is a remainder of a quotient."""
    lowest = mask & -mask
    run = mask // lowest + 1
    if run & (run - 1):
        return apply(Kind.AND, term, constant(mask))
    upper = _divide_by(Kind.DIV, term, lowest, bounds)
    return scale(_divide_by(Kind.MOD, upper, run, bounds) if run else upper, lowest)


def _are_conditions(left: Term, right: Term, bounds: KnownBounds) -> bool:
    """`t ^ 1` stays arithmetic even where `t` can only be 0 or 1."""
    return any(term.atom and is_condition(term.atom) for term in (left, right)) and all(
        within(bounds.rough_range(term), BOOLEAN) for term in (left, right)
    )


def _share_no_bit(one: Term, other: Term, bounds: KnownBounds) -> bool:
    """Also as the masks of lanes do: `1 << lane` and one less, or two that add up to all ones."""
    total, power = add(one, other), other.atom
    is_power = power is not None and power.kind is Kind.SHL and power.arguments[0] == constant(1)
    if is_power and plus(one, 1) == other:
        return True
    if not total.parts and one.parts and _flips_all(bounds.range(one), total.constant):
        return True
    return _lies_under(one, other, bounds)


def _lies_under(small: Term, large: Term, bounds: KnownBounds) -> bool:
    """Whether every bit of one term is below every bit of the other."""
    divisor = large.divisor
    return divisor == 0 or within(bounds.range(small), (0, (divisor & -divisor) - 1))


def _flips_all(values: Range, mask: int) -> bool:
    return mask == -1 or (mask & (mask + 1) == 0 and within(values, (0, mask)))
