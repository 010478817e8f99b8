"""Reads a litmus test."""

import functools
from typing import Any

from lark import Lark, Token, Transformer, UnexpectedInput, v_args
from lark.exceptions import VisitError

from cuq_lsp.kernel.expr import Binary, Const, Expr, Op, Var
from cuq_lsp.litmus.syntax import (
    Cell,
    Column,
    Instruction,
    Label,
    Litmus,
    LitmusError,
    Quantifier,
    Register,
    Unsupported,
)

MAX_CHARACTERS = 100_000

_Row = tuple[Instruction | Label | None, ...]


def parse(text: str) -> Litmus:
    if len(text) > MAX_CHARACTERS:
        raise LitmusError(f"longer than {MAX_CHARACTERS} characters")
    try:
        test: Litmus = _Builder().transform(_parser().parse(text))
    except UnexpectedInput as error:
        raise LitmusError(f"cannot read line {error.line}, column {error.column}") from None
    except (VisitError, RecursionError) as error:
        cause = error.orig_exc if isinstance(error, VisitError) else error
        if isinstance(cause, RecursionError):
            raise LitmusError("the condition is nested too deeply") from None
        raise cause from None
    return test


@functools.cache
def _parser() -> Lark:
    return Lark.open("litmus.lark", rel_to=__file__, parser="lalr")


@v_args(inline=True)
class _Builder(Transformer[Token, Any]):
    def __init__(self) -> None:
        super().__init__()
        self._observed: dict[Cell, int] = {}

    def start(
        self,
        title: Token,
        initial: dict[Cell, int],
        places: tuple[tuple[int, int], ...],
        rows: tuple[_Row, ...],
        quantifier: Token,
        condition: Expr,
    ) -> Litmus:
        if any(len(row) != len(places) for row in rows):
            raise LitmusError(f"each row needs a cell for each of the {len(places)} threads")
        for cell in (*initial, *self._observed):
            if isinstance(cell, Register) and cell.thread >= len(places):
                raise LitmusError(f"there is no thread P{cell.thread}")
        columns = tuple(
            Column(cta, gpu, tuple(line for row in rows if (line := row[index]) is not None))
            for index, (cta, gpu) in enumerate(places)
        )
        return Litmus(
            initial, columns, Quantifier("".join(quantifier.split())), condition, (*self._observed,)
        )

    def settings(self, *values: tuple[Cell, int]) -> dict[Cell, int]:
        return dict(values)

    def initial_value(self, cell: Cell, value: int) -> tuple[Cell, int]:
        return cell, value

    def alias(self, *words: Token) -> None:
        raise Unsupported("aliases and proxies")

    def placements(self, *threads: tuple[str, int, int]) -> tuple[tuple[int, int], ...]:
        if any(name != f"P{index}" for index, (name, _, _) in enumerate(threads)):
            raise LitmusError("threads must be named P0, P1 and so on, in order")
        return tuple((cta, gpu) for _, cta, gpu in threads)

    def placement(self, name: Token, cta: int, gpu: int) -> tuple[str, int, int]:
        return str(name), cta, gpu

    def rows(self, *rows: _Row) -> tuple[_Row, ...]:
        return rows

    def row(self, *cells: Instruction | Label | None) -> _Row:
        return cells

    def cell(self, content: Instruction | Label | None = None) -> Instruction | Label | None:
        return content

    def label(self, name: Token) -> Label:
        return Label(str(name))

    def instruction(self, opcode: Token, *operands: int | str) -> Instruction:
        return Instruction(str(opcode), operands)

    def either(self, left: Expr, right: Expr) -> Expr:
        return Binary(Op.EITHER, left, right)

    def both(self, left: Expr, right: Expr) -> Expr:
        return Binary(Op.BOTH, left, right)

    def negation(self, operand: Expr) -> Expr:
        return Binary(Op.EQ, operand, Const(0))

    def equal(self, left: Cell | int, right: Cell | int) -> Expr:
        return Binary(Op.EQ, self._term(left), self._term(right))

    def unequal(self, left: Cell | int, right: Cell | int) -> Expr:
        return Binary(Op.NE, self._term(left), self._term(right))

    def register(self, token: Token) -> Register:
        thread, _, name = token.partition(":")
        return Register(int(thread.removeprefix("P")), name.strip())

    def word(self, token: Token) -> str:
        return str(token)

    location = word

    def integer(self, token: Token) -> int:
        if not -(2**31) <= int(token) < 2**31:
            raise Unsupported("values beyond 32 bits")
        return int(token)

    def _term(self, term: Cell | int) -> Expr:
        if isinstance(term, int):
            return Const(term)
        return Var(self._observed.setdefault(term, len(self._observed)))
