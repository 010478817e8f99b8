"""Turns the unknown values of one launch site into symbols, as they are used as numbers or lengths."""

from collections.abc import Hashable

from cuq_lsp.kernel.expr import ZERO, Expr, Op, Var
from cuq_lsp.rust.host.values import DeviceBuffer, Items, Number, Unknown, Value, binary, primitive
from cuq_lsp.rust.model import HostSymbol


class Symbols:
    def __init__(self) -> None:
        self._symbols: dict[Hashable, HostSymbol] = {}

    @property
    def all(self) -> tuple[HostSymbol, ...]:
        return tuple(self._symbols.values())

    def number(self, value: Value | None) -> Expr | None:
        number = self.as_number(value)
        return number.expr if number else None

    def length(self, value: Value) -> Expr | None:
        if isinstance(value, Unknown):
            return self.number(Unknown((value.key, value.version, "len"), f"{value.text}.len()", "usize"))
        return value.count if isinstance(value, Items | DeviceBuffer) else None

    def as_number(self, value: Value | None) -> Number | None:
        if not isinstance(value, Unknown):
            return value if isinstance(value, Number) else None
        scalar = primitive(value.type)
        if scalar and scalar.is_float:
            return None
        self._symbols.setdefault(value.key, HostSymbol(value.text, scalar))
        return Number(Var(list(self._symbols).index(value.key)), is_integer=scalar is not None)

    def arithmetic(self, op: Op, left: Value, right: Value) -> Number | None:
        first, second = self.as_number(left), self.as_number(right)
        if first is None or second is None or (op in (Op.QUOT, Op.REM) and second.expr == ZERO):
            return None
        return Number(binary(op, first.expr, second.expr), first.is_integer or second.is_integer)
