"""Values that the machine does not know, and that a witness must therefore not depend on.

They come from a `Havoc`, from memory that nobody wrote and from a lane that is not there. Generated
code computes with Python's own operators, so poison spreads at no cost to ordinary integers.
"""

import operator
from collections.abc import Callable, Iterable
from typing import NoReturn, cast

Unknown = Callable[[int, int], int]  # `poison` or `guess`


class Poisoned(Exception):
    """Poison reached a branch or an address."""

    def __init__(self, site: int) -> None:
        self.site = site


def poison(value: int, site: int) -> int:
    """An unknown value made at `site`. Events record `value` in its place."""
    return cast(int, Poison(value, site))


def guess(value: int, site: int) -> int:
    """Stands in for `poison` where any value will do."""
    return value


def shadow(value: "int | Poison") -> int:
    return value.shadow if isinstance(value, Poison) else value


def lifted(function: Callable[..., int]) -> Callable[..., int]:
    """The same function, giving poison if any argument is."""

    def apply(*arguments: "int | Poison") -> int:
        for argument in arguments:
            if isinstance(argument, Poison):
                return argument.spread(function(*map(shadow, arguments)), arguments)
        return function(*arguments)

    return apply


def select(condition: "int | Poison", then: int, otherwise: int) -> int:
    if isinstance(condition, Poison):
        return condition.spread(shadow(then if condition.shadow else otherwise), ())
    return then if condition else otherwise


def _reflected(function: Callable[[int, int], int]) -> Callable[..., int]:
    return lifted(lambda right, left: function(left, right))


class Poison:
    __slots__ = ("shadow", "site")

    def __init__(self, value: int, site: int) -> None:
        self.shadow = value
        self.site = site

    def spread(self, value: int, operands: Iterable["int | Poison"]) -> int:
        """The result of an operation on these operands. Poison of a more particular kind prevails."""
        for other in operands:
            if isinstance(other, Poison) and type(other) is not Poison:
                return other.spread(value, ())
        return poison(value, self.site)

    def __bool__(self) -> NoReturn:
        raise Poisoned(self.site)

    def __hash__(self) -> NoReturn:
        """Addresses and masks are looked up in dictionaries."""
        raise Poisoned(self.site)

    __index__ = __bool__

    def __and__(self, other: "int | Poison") -> int:
        if not isinstance(other, Poison) and other == 0:
            return 0
        return poison(self.shadow & shadow(other), self.site)

    __rand__ = __and__
    __add__ = __radd__ = lifted(operator.add)
    __mul__ = __rmul__ = lifted(operator.mul)
    __or__ = __ror__ = lifted(operator.or_)
    __xor__ = __rxor__ = lifted(operator.xor)
    __sub__, __rsub__ = lifted(operator.sub), _reflected(operator.sub)
    __floordiv__, __mod__ = lifted(operator.floordiv), lifted(operator.mod)
    __lshift__, __rshift__ = lifted(operator.lshift), lifted(operator.rshift)
    __lt__, __le__ = lifted(operator.lt), lifted(operator.le)
    __gt__, __ge__ = lifted(operator.gt), lifted(operator.ge)
    __eq__, __ne__ = lifted(operator.eq), lifted(operator.ne)  # type: ignore[assignment]
