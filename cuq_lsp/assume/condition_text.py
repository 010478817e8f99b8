"""Conditions as `requires` spells them, so that reading one back gives the same meaning."""

from dataclasses import dataclass
from typing import assert_never

from cuq_lsp.assume.elements import ELEMENT, EveryElement
from cuq_lsp.assume.preconditions import axis_name
from cuq_lsp.kernel.expr import (
    ZERO,
    Binary,
    BitCount,
    Const,
    Count,
    Expr,
    Float,
    Geometry,
    Op,
    Param,
    Select,
    Special,
    Var,
    Wrap,
)
from cuq_lsp.kernel.origin import Lowered
from cuq_lsp.kernel.pretty import BINDING
from cuq_lsp.kernel.walk import operands, subexpressions

_COMPARISON, _PRODUCT = BINDING[Op.EQ], BINDING[Op.MUL]
_POSTFIX = _PRODUCT + 2
_TRUNCATING = {Op.QUOT: "/", Op.REM: "%", Op.DIV: "/", Op.MOD: "%"}
_METHODS = {Op.MIN: "min", Op.MAX: "max", Op.DIV: "div_euclid", Op.MOD: "rem_euclid"}
_MIRRORED = {Op.LT: ">", Op.LE: ">=", Op.EQ: "==", Op.NE: "!="}


class Unstatable(ValueError):
    """The expression has a part that no comment can name, such as a thread's index or a float."""


def condition_text(
    condition: Expr | EveryElement, lowered: Lowered | None = None, *, greater_first: bool = False
) -> str:
    """`lowered` names the arguments and the buffer. A length stands first: `out.len() >= rows * cols`."""
    if isinstance(condition, EveryElement):
        return _Speller(lowered, condition.buffer).text(condition.condition)
    return _Speller(lowered, None, greater_first).text(condition)


@dataclass(frozen=True)
class _Speller:
    lowered: Lowered | None
    buffer: int | None
    greater_first: bool = False  # `pitch >= width`, though still `width <= 512`

    def text(self, expr: Expr, binding: int = 0) -> str:
        text, level = self._spelled(expr)
        return f"({text})" if level < binding else text

    def _spelled(self, expr: Expr) -> tuple[str, int]:
        """The text, and how tightly its outermost operator binds."""
        match expr:
            case Const(value):
                return str(value), _POSTFIX - (value < 0)
            case Param(index) if self.lowered:
                return self.lowered.param_names[index], _POSTFIX
            case Special(Geometry.BLOCK_DIM | Geometry.GRID_DIM):
                return axis_name(expr), _POSTFIX
            case Var() if expr == ELEMENT and self.lowered and self.buffer is not None:
                return f"{self.lowered.buffer_origins[self.buffer].name}[..]", _POSTFIX
            case Binary(Op.EQ, Count(BitCount.ONES, operand), Const(1)):
                return f"{self.text(operand, _POSTFIX)}.is_power_of_two()", _POSTFIX
            case Binary():
                return self._binary(expr)
            case Wrap(bits, signed, operand):
                half, modulus = Const(1 << bits - 1), Const(1 << bits)
                shifted = Binary(Op.SUB, Binary(Op.MOD, Binary(Op.ADD, operand, half), modulus), half)
                return self._binary(shifted if signed else Binary(Op.MOD, operand, modulus))
            case Select(condition, then, otherwise):
                chosen = Binary(Op.MUL, Binary(Op.NE, condition, ZERO), then)
                other = Binary(Op.MUL, Binary(Op.EQ, condition, ZERO), otherwise)
                return self._binary(Binary(Op.ADD, chosen, other))
            case Param() | Special() | Var() | Count() | Float():
                raise Unstatable(expr)
            case _:
                assert_never(expr)

    def _binary(self, expr: Binary) -> tuple[str, int]:
        op, left, right, sign = expr.op, expr.left, expr.right, expr.op.value
        rounds_down = op in (Op.DIV, Op.MOD)
        if rounds_down and not self._is_natural(right):
            raise Unstatable(expr)
        if op in _METHODS and not (rounds_down and self._is_natural(left)):
            if isinstance(left, Const) and not rounds_down:
                left, right = right, left
            return (
                f"{self.text(left, _POSTFIX)}.{_METHODS[op]}({self.text(right, _COMPARISON + 1)})",
                _POSTFIX,
            )
        ranks = self._prominence(left), self._prominence(right)
        is_turned = op is Op.LE and (ranks == (1, 1) or (self.greater_first and ranks[0] == ranks[1]))
        if op in _MIRRORED and (ranks[0] < ranks[1] or is_turned):
            left, right, sign = right, left, _MIRRORED[op]
        level = _PRODUCT if op in _TRUNCATING else BINDING[op]
        first = self.text(left, level + (level == _COMPARISON))
        return f"{first} {_TRUNCATING.get(op, sign)} {self.text(right, level + 1)}", level

    def _prominence(self, side: Expr) -> int:
        if ELEMENT in subexpressions(side):
            return 2
        if isinstance(side, Const):
            return -1
        return isinstance(side, Param) and self.text(side).endswith(".len()")

    def _is_natural(self, expr: Expr) -> bool:
        """Whether it plainly cannot be negative, so that Rust's `/` rounds it down."""
        match expr:
            case Const(value):
                return value >= 0
            case Param(index):
                return self.lowered is not None and not self.lowered.kernel.params[index].signed
            case Wrap(signed=signed):
                return not signed
            case Binary(Op.SUB, Binary(Op.ADD, rest, Special()), Const(1)):
                return self._is_natural(rest)
            case Binary(Op.MAX, left, right):
                return self._is_natural(left) or self._is_natural(right)
            case Var() | Binary(Op.SUB):
                return False
        return all(map(self._is_natural, operands(expr)))
