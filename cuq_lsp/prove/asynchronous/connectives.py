"""Connectives that drop what is settled. Mirrors the start of `coq/Async/Slots.v` exactly."""

from collections.abc import Iterable
from functools import reduce

from cuq_lsp.prove.arith.terms import Term
from cuq_lsp.prove.phases.formulas import negation

# A `bool` stands for the constant, so that conditions on a statement's text mix with terms.
Claim = Term | bool


def both(first: Claim, second: Claim) -> Claim:
    one, other = _settled(first), _settled(second)
    if one is False or other is True:
        return first
    return second if isinstance(one, bool) or isinstance(other, bool) else one & other


def either(first: Claim, second: Claim) -> Claim:
    one, other = _settled(first), _settled(second)
    if one is True or other is False:
        return first
    return second if isinstance(one, bool) or isinstance(other, bool) else one | other


def deny(claim: Claim) -> Claim:
    known = _settled(claim)
    return not known if isinstance(known, bool) else negation(known)


def implies(premise: Claim, conclusion: Claim) -> Claim:
    return either(deny(premise), conclusion)


def all_of(claims: Iterable[Claim]) -> Claim:
    return reduce(lambda rest, claim: both(claim, rest), reversed(list(claims)), both(True, True))


def any_of(claims: Iterable[Claim]) -> Claim:
    return reduce(lambda rest, claim: either(claim, rest), reversed(list(claims)), either(False, False))


def _settled(claim: Claim) -> Claim:
    return claim.head != 0 if isinstance(claim, Term) and isinstance(claim.head, int) else claim
