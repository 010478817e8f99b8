"""The values of host expressions. What is not known is a symbol, which may stand for any value."""

import re
from collections.abc import Hashable
from dataclasses import dataclass

from cuq_lsp.kernel.evaluate import OPERATORS, wrap
from cuq_lsp.kernel.expr import Binary, Const, Expr, Op, Wrap
from cuq_lsp.kernel.program import Box, Scalar

_PRIMITIVE = re.compile(r"([iuf])(8|16|32|64|128|size)")
LIST_TYPE = re.compile(r"(?:&\s*(?:mut\s+)?)?(?:Vec<|DeviceBuffer<|Box<\[|\[)\s*(\w*)")
_WIDEST = 128


@dataclass(frozen=True)
class Unknown:
    """Two with one `key` are the same value. Their lengths and fields are so only in one `version`."""

    key: Hashable
    text: str  # as the source names it
    type: str = ""  # as written
    version: Hashable = None


@dataclass(frozen=True)
class Number:
    expr: Expr  # in which `Var(n)` is symbol number n
    is_integer: bool = True  # False if it comes only from symbols that could as well be floats


@dataclass(frozen=True)
class Items:
    """An array, vector, slice, range or iterator."""

    count: Expr
    item_type: str = ""


@dataclass(frozen=True)
class DeviceBuffer:
    count: Expr
    item_type: str = ""


@dataclass(frozen=True)
class DevicePointer:
    """To the start of a buffer."""

    bytes: Expr


@dataclass(frozen=True)
class TensorMap:
    """One, or the device buffer or pointer that holds it."""

    box: Box


# A tuple or struct maps the names of its fields.
Value = Unknown | Number | Items | DeviceBuffer | DevicePointer | TensorMap | dict[str, "Value"]


def primitive(type_text: str) -> Scalar | None:
    found = _PRIMITIVE.fullmatch(type_text)
    if found is None:
        return None
    return Scalar(64 if found[2] == "size" else int(found[2]), found[1] == "i", found[1] == "f")


def member(whole: Value, name: str) -> Value | None:
    if isinstance(whole, Unknown):
        return Unknown((whole.key, whole.version, name), f"{whole.text}.{name}")
    if isinstance(whole, TensorMap):
        return whole if name == "opaque" else None
    return whole.get(name) if isinstance(whole, dict) else None


def item_type_of(value: Value | None) -> str:
    listed = LIST_TYPE.match(value.type) if isinstance(value, Unknown) else None
    return value.item_type if isinstance(value, Items) else listed[1] if listed else ""


def binary(op: Op, left: Expr, right: Expr) -> Expr:
    if isinstance(left, Const) and isinstance(right, Const):
        is_shift = op in (Op.SHL, Op.SHR)
        return Const(
            OPERATORS[op](left.value, max(0, min(right.value, _WIDEST)) if is_shift else right.value)
        )
    return Binary(op, left, right)


def cast(scalar: Scalar, expr: Expr) -> Expr:
    if isinstance(expr, Const):
        return Const(wrap(scalar.bits, scalar.signed, expr.value))
    return Wrap(scalar.bits, scalar.signed, expr)


def converted(expr: Expr) -> Expr:
    """The same number in another type."""
    return cast(Scalar(_WIDEST, signed=True), expr)


def div_ceil(left: Expr, right: Expr) -> Expr:
    """It cannot overflow, so it is worked out in a wider type."""
    total = binary(Op.SUB, binary(Op.ADD, left, right), Const(1))
    return converted(binary(Op.QUOT, total, right))
