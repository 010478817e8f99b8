"""Polynomials over atoms, the terms that are not sums or products. Mirrors `coq/Arith/Polynomial.v`."""

from collections.abc import Iterable
from math import gcd

Monomial = tuple[int, ...]  # the numbers of its atoms, in order
Polynomial = tuple[tuple[Monomial, int], ...]  # in order, so the constant is first; no coefficient is 0

ZERO: Polynomial = ()


def constant(value: int) -> Polynomial:
    return (((), value),) if value else ZERO


def single(monomial: Monomial) -> Polynomial:
    return ((monomial, 1),)


def total(summands: Iterable[tuple[Monomial, int]]) -> Polynomial:
    sums: dict[Monomial, int] = {}
    for monomial, coefficient in summands:
        sums[monomial] = sums.get(monomial, 0) + coefficient
    return tuple(sorted([item for item in sums.items() if item[1]]))


def scale(p: Polynomial, factor: int) -> Polynomial:
    return tuple([(monomial, coefficient * factor) for monomial, coefficient in p])


def add(p: Polynomial, q: Polynomial) -> Polynomial:
    return total(p + q)


def subtract(p: Polynomial, q: Polynomial) -> Polynomial:
    return total(p + scale(q, -1))


def multiply(p: Polynomial, q: Polynomial) -> Polynomial:
    return total((tuple(sorted(m + n)), j * k) for m, j in p for n, k in q)


def constant_of(p: Polynomial) -> int:
    return p[0][1] if p and not p[0][0] else 0


def varying(p: Polynomial) -> Polynomial:
    return p[1:] if p and not p[0][0] else p


def content(p: Polynomial) -> int:
    return gcd(*[coefficient for _, coefficient in p])


def tighten(p: Polynomial) -> Polynomial:
    """The strongest form of `p >= 0` over the integers."""
    divisor = content(varying(p))
    if divisor <= 1:
        return p
    return tuple((monomial, k // divisor) for monomial, k in p if k // divisor)


def primitive(p: Polynomial) -> Polynomial:
    """One representative for all the non-zero multiples of a polynomial."""
    divisor = content(p) if p[-1][1] > 0 else -content(p)
    return p if divisor == 1 else tuple((monomial, k // divisor) for monomial, k in p)


def cofactor(monomial: Monomial, factor: Monomial) -> Monomial | None:
    rest = list(monomial)
    for atom in factor:
        if atom not in rest:
            return None
        rest.remove(atom)
    return tuple(rest)


def leading(p: Polynomial) -> tuple[Monomial, int]:
    return max(p, key=lambda summand: (len(summand[0]), summand[0]))


def quotient(p: Polynomial, divisor: Polynomial) -> Polynomial:
    """Long division, as far as it goes over the integers."""
    factor, weight = leading(divisor)
    result = ZERO
    while divisible := tuple(
        (rest, k // weight)
        for monomial, k in p
        if k % weight == 0 and (rest := cofactor(monomial, factor)) is not None
    ):
        step = divisible if len(divisor) == 1 else (leading(divisible),)
        result, p = add(result, step), subtract(p, multiply(step, divisor))
    return result
