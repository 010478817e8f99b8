"""Comparisons, connectives and choices, decided where the bounds allow."""

from cuq_lsp.kernel.intervals import of_type, within
from cuq_lsp.kernel.simplify.bounds import KnownBounds
from cuq_lsp.kernel.simplify.terms import (
    FALSE,
    TRUE,
    Atom,
    Kind,
    Term,
    add,
    apply,
    constant,
    constant_last,
    is_condition,
    plus,
    primitive,
    scale,
    single,
    subtract,
)


def compare(kind: Kind, difference: Term, bounds: KnownBounds) -> Term:
    """`difference == 0`, `difference != 0` or `difference <= 0`."""
    if kind is Kind.LE:
        difference = _without_wrap(difference, bounds)
    low, high = bounds.range(difference)
    if not difference.parts:
        low = high = difference.constant
    if kind is Kind.LE and (high <= 0 or low > 0):
        return constant(int(high <= 0))
    if kind is not Kind.LE and (low == high or low > 0 or high < 0):
        return constant(int((low == high == 0) == (kind is Kind.EQ)))
    if (by_cases := _by_cases(kind, difference, bounds)) is not None:
        return by_cases
    factor, parts = primitive(difference)
    if kind is Kind.LE:
        rounded_up = -(-difference.constant // abs(factor))
        return apply(kind, plus(scale(Term(parts), 1 if factor > 0 else -1), rounded_up))
    if difference.constant % factor:
        return constant(int(kind is Kind.NE))
    return settled(apply(kind, Term(parts, difference.constant // factor)), bounds)


def truth(term: Term, bounds: KnownBounds) -> Term:
    """A term that is 0 or 1 by its very form."""
    return term if _is_boolean(term) else compare(Kind.NE, term, bounds)


def negate(condition: Term) -> Term:
    atom = condition.atom
    if atom is None:
        return constant(int(condition == FALSE))
    first = atom.arguments[0]
    if atom.kind is Kind.LE:
        return apply(Kind.LE, plus(scale(first, -1), 1))
    if atom.kind is Kind.EQ:
        return first if _is_boolean(first) else apply(Kind.NE, first)
    if atom.kind is Kind.NE:
        return apply(Kind.EQ, first)
    if atom.kind in (Kind.BOTH, Kind.EITHER):
        return apply(Kind.EITHER if atom.kind is Kind.BOTH else Kind.BOTH, *map(negate, atom.arguments))
    return apply(Kind.EQ, condition)


def connect(kind: Kind, left: Term, right: Term, bounds: KnownBounds) -> Term:
    neutral, decisive = (TRUE, FALSE) if kind is Kind.BOTH else (FALSE, TRUE)
    left, right = truth(left, bounds), truth(right, bounds)
    if decisive in (left, right):
        return decisive
    if left in (neutral, right):
        return right
    return left if right == neutral else settled(apply(kind, left, right), bounds)


def select(condition: Term, then: Term, otherwise: Term, bounds: KnownBounds) -> Term:
    """`condition` comes from `truth`."""
    if condition == TRUE or then == otherwise:
        return then
    if condition == FALSE:
        return otherwise
    if _is_boolean(then) and _is_boolean(otherwise):
        if not otherwise.parts:
            kind, first = (Kind.BOTH, condition) if otherwise == FALSE else (Kind.EITHER, negate(condition))
            return connect(kind, first, then, bounds)
        if not then.parts:
            return select(negate(condition), otherwise, then, bounds)
    for test, yes, no in ((condition, then, otherwise), (negate(condition), otherwise, then)):
        if known := _as_extreme(test, yes, no) or _as_rounding_up(test, yes, no, bounds):
            return known
    return apply(Kind.SELECT, condition, then, otherwise)


def _as_extreme(condition: Term, then: Term, otherwise: Term) -> Term | None:
    """`if a <= b { a } else { b }`, and the like."""
    atom, difference = condition.atom, subtract(then, otherwise)
    if atom is None or atom.kind is not Kind.LE:
        return None
    tested = atom.arguments[0]
    for kind, sign in ((Kind.MIN, 1), (Kind.MAX, -1)):
        if scale(difference, sign) in (tested, plus(tested, -1)):
            return apply(kind, *constant_last(then, otherwise))
    return None


def _as_rounding_up(condition: Term, then: Term, otherwise: Term, bounds: KnownBounds) -> Term | None:
    """`div_ceil` adds 1 to a quotient unless the remainder is 0."""
    match condition.atom:
        case Atom(Kind.LE | Kind.EQ, (Term(((Atom(Kind.MOD, (value, divisor)), 1),), 0),)):
            # With a remainder, the quotient plus 1 is at most the value, so it fits where that does.
            wrap = otherwise.atom
            if wrap and wrap.kind is Kind.WRAP and then == apply(Kind.DIV, value, divisor):
                fits = within(bounds.range(value), (0, of_type(wrap.number, bool(wrap.name))[1]))
                otherwise = wrap.arguments[0] if fits else otherwise
            if otherwise == plus(then, 1) and bounds.range(divisor)[0] > 0:
                exact = subtract(then, apply(Kind.DIV, value, divisor))
                if len(exact.parts) < len(then.parts):
                    return add(exact, apply(Kind.DIV, plus(add(value, divisor), -1), divisor))
    return None


def _without_wrap(difference: Term, bounds: KnownBounds) -> Term:
    """A checked sum tests `x <= wrap(x + y)`, which for `y >= 0` says that `x + y` fits its type."""
    for atom, factor in difference.parts:
        if atom.kind is Kind.WRAP and abs(factor) == 1:
            # The test is `base <= wrap(total)`, or with a factor of 1 its opposite.
            total, rest = atom.arguments[0], add(difference, single(atom), -factor)
            base = rest if factor < 0 else plus(scale(rest, -1), 1)
            lowest, highest = allowed = of_type(atom.number, bool(atom.name))
            if within(bounds.range(subtract(total, base)), (0, highest - lowest)) and within(
                bounds.range(base), allowed
            ):
                excess = plus(total, -int(highest))
                return excess if factor < 0 else plus(scale(excess, -1), 1)
    return difference


def settled(term: Term, bounds: KnownBounds) -> Term:
    """A constant, if the bounds leave the term only one value."""
    low, high = bounds.rough_range(term)
    return constant(int(low)) if low == high else term


def _is_boolean(term: Term) -> bool:
    atom = term.atom
    return is_condition(atom) if atom else term in (FALSE, TRUE)


def _by_cases(kind: Kind, difference: Term, bounds: KnownBounds) -> Term | None:
    """Looks through a condition used as a number, or a choice of constants such as an enum's tag."""
    if len(difference.parts) != 1:
        return None
    ((atom, factor),) = difference.parts
    if is_condition(atom):
        condition, *arms = single(atom), TRUE, FALSE
    elif atom.kind is Kind.SELECT and not (atom.arguments[1].parts and atom.arguments[2].parts):
        condition, *arms = atom.arguments
    else:
        return None
    then, otherwise = (compare(kind, plus(scale(arm, factor), difference.constant), bounds) for arm in arms)
    return select(condition, then, otherwise, bounds)
