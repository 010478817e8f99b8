"""The type qualifiers of PTX instructions."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from cuq_lsp.kernel.expr import Binary, Const, Expr, Op, Wrap

_TYPE = re.compile(r"(b|u|s|f|bf|tf)(8|16|32|64|128)(x2)?")


@dataclass(frozen=True, slots=True)
class Type:
    kind: str  # "b", "u", "s", "f", "pred", or "other" for half precision and packed types
    bits: int
    is_packed: bool = False  # two numbers of half the width

    @property
    def is_integer(self) -> bool:
        return self.kind in ("b", "u", "s")

    def view(self, value: Expr) -> Expr:
        """What an instruction of this type sees in a register."""
        if self.kind == "pred":
            return Binary(Op.NE, value, Const(0))
        return Wrap(self.bits, self.kind == "s", value)


PREDICATE, U32 = Type("pred", 1), Type("u", 32)


def type_named(qualifier: str) -> Type | None:
    if qualifier == "pred":
        return PREDICATE
    if not (match := _TYPE.fullmatch(qualifier)):
        return None
    kind, bits, packed = match[1], int(match[2]), match[3]
    if packed or kind in ("bf", "tf") or (kind == "f" and bits not in (32, 64)):
        return Type("other", 2 * bits if packed else bits, bool(packed))
    return Type(kind, bits)


def types_among(qualifiers: Iterable[str]) -> list[Type]:
    return [found for found in map(type_named, qualifiers) if found]
