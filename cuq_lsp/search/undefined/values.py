"""Poison that comes from unwritten memory or an absent lane, and that knows which of its bits are undefined.

`coq/Kernel/Init.v` marks whole values. Whatever is undefined here is marked there, so Coq confirms each use;
a value whose undefined bits are masked or shifted away is no use here.
"""

import operator
from collections.abc import Callable, Iterable
from typing import NamedTuple, cast

from cuq_lsp.kernel.program import Thread
from cuq_lsp.search.machine.poison import Poison, poison, shadow

_EVERY_BIT = -1
_Value = int | Poison
# The undefined bits of a result, from each operand's value and undefined bits.
_Rule = Callable[[int, int, int, int], int]


class Origin(NamedTuple):
    """A read of unwritten memory, or a shuffle from an absent lane."""

    thread: Thread
    site: int
    place: int  # the offset, or the lane


def undefined(value: int, bits: int, origins: tuple[Origin, ...] = ()) -> int:
    return cast(int, Undefined(value, bits, origins))


def _operation(
    function: Callable[[int, int], int], rule: _Rule, decider: int | None = None
) -> tuple[Callable[..., int], ...]:
    """It and its reflection. An operand whose shadow is the `decider` must pass on its origins too."""

    def apply(left: _Value, right: _Value) -> int:
        a, b = shadow(left), shadow(right)
        value, bits = function(a, b), rule(a, _bits(left), b, _bits(right))
        if not bits:
            unknown = next((each for each in (left, right) if type(each) is Poison), None)
            return value if unknown is None else poison(value, unknown.site)
        first, *others = (each for each in (left, right) if isinstance(each, Undefined))
        needed = (each for each in others if decider is not None and bool(each.shadow) == bool(decider))
        more = (origin for each in needed for origin in each.origins if origin not in first.origins)
        return undefined(value, bits, (*first.origins, *more))

    return apply, lambda right, left: apply(left, right)


def _bits(value: _Value) -> int:
    return value.bits if isinstance(value, Undefined) else 0


def _upwards(a: int, in_a: int, b: int, in_b: int) -> int:
    return (in_a | in_b) | -(in_a | in_b)


def _sum(a: int, in_a: int, b: int, in_b: int) -> int:
    """Carries reach as far as the least and the greatest sum differ."""
    if min(a, in_a, b, in_b) < 0:
        return _upwards(a, in_a, b, in_b)
    return in_a | in_b | ((a & ~in_a) + (b & ~in_b)) ^ ((a | in_a) + (b | in_b))


def _product(a: int, in_a: int, b: int, in_b: int) -> int:
    factor, bits = (b, in_a) if not in_b else (a, in_b) if not in_a else (-1, 0)
    return bits * factor if factor >= 0 and factor.bit_count() <= 1 else _upwards(a, in_a, b, in_b)


def _by_power_of_two(function: Callable[[int, int], int]) -> _Rule:
    return lambda _, in_a, b, in_b: _EVERY_BIT if in_b or b <= 0 or b.bit_count() > 1 else function(in_a, b)


def _shifted(function: Callable[[int, int], int]) -> _Rule:
    return lambda _, in_a, b, in_b: _EVERY_BIT if in_b else function(in_a, b)


def _comparison(function: Callable[[int, int], int]) -> Callable[..., int]:
    return _operation(function, lambda *_: 1)[0]


class Undefined(Poison):
    """Until a thread reads it, what memory holds has no `origins`."""

    __slots__ = ("bits", "origins")

    def __init__(self, value: int, bits: int, origins: tuple[Origin, ...]) -> None:
        super().__init__(value, origins[0].site if origins else 0)
        self.bits, self.origins = bits, origins

    def spread(self, value: int, operands: Iterable[_Value]) -> int:
        """Coq takes a product or a conjunction with a known 0 for known, so those do not come here."""
        return undefined(value, _EVERY_BIT, self.origins)

    __hash__ = Poison.__hash__
    __and__, __rand__ = _operation(operator.and_, lambda a, x, b, y: (x | y) & (a | x) & (b | y), decider=0)
    __or__, __ror__ = _operation(operator.or_, lambda a, x, b, y: (x | y) & (~a | x) & (~b | y), decider=1)
    __xor__, __rxor__ = _operation(operator.xor, lambda _, x, __, y: x | y)
    __add__, __radd__ = _operation(operator.add, _sum)
    __sub__, __rsub__ = _operation(operator.sub, _upwards)
    __mul__, __rmul__ = _operation(operator.mul, _product, decider=0)
    __floordiv__ = _operation(operator.floordiv, _by_power_of_two(operator.floordiv))[0]
    __mod__ = _operation(operator.mod, _by_power_of_two(operator.mod))[0]
    __lshift__ = _operation(operator.lshift, _shifted(operator.lshift))[0]
    __rshift__ = _operation(operator.rshift, _shifted(operator.rshift))[0]
    __lt__, __le__, __gt__, __ge__ = map(_comparison, (operator.lt, operator.le, operator.gt, operator.ge))
    __eq__, __ne__ = map(_comparison, (operator.eq, operator.ne))
