"""Which loops to write out trip by trip. A wrong count costs neatness, never correctness."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from cuq_lsp.kernel.evaluate import Leaf, evaluate
from cuq_lsp.kernel.expr import Binary, Const, Expr, Op, Select, Var
from cuq_lsp.kernel.program import Buffer, Space
from cuq_lsp.kernel.stmt import Assign, Body, Exit, If, Load, Loop, Meet, Return, Stmt, Store
from cuq_lsp.kernel.walk import assigned, ends_in_jump, expressions, statements, subexpressions, variables

_MOST_TRIPS = 65  # the last one usually only finds that the loop is over
_MOST_STATEMENTS = 2000
_SOME_TRIPS = 5
_FEW_TRIPS = 2
_WIDEST_CONSTANT = 256  # bits; repeated squaring past an overflow would otherwise fill the memory


@dataclass
class Unroller:
    buffers: Sequence[Buffer]
    allowance: int = _MOST_STATEMENTS

    def trips(self, loop: Loop, constants: Mapping[int, int]) -> int:
        """How often to copy the body, given the registers that are constant on entry."""
        known = dict(constants)
        changing = assigned(loop.body)
        if _run(loop.body, known) is not None:
            return 1
        counters = changing & known.keys() & constants.keys()
        if not counters:
            return 0
        inside = list(statements(loop.body))
        most = max(self._worth(stmt, counters, inside) for stmt in inside)
        for trips in range(2, min(most, self.allowance // len(inside) + 1) + 1):
            if _run(loop.body, known) is not None:
                self.allowance -= (trips - 1) * len(inside)
                return trips
        return 0

    def _worth(self, stmt: Stmt, counters: set[int], inside: list[Stmt]) -> int:
        """How many copies it is worth to give this statement constant counters."""
        parts = [part for expr in expressions(stmt) for part in subexpressions(expr)]
        is_counter = isinstance(stmt, Assign) and stmt.target in counters
        if any(_is_looked_up(part, counters) or (is_counter and _is_scaling(part)) for part in parts):
            return _MOST_TRIPS
        if isinstance(stmt, Load) and self._is_table(stmt.access.buffer, inside):
            return _MOST_TRIPS if variables(stmt.access.offset) & counters else _FEW_TRIPS
        return _SOME_TRIPS if isinstance(stmt, Meet) else _FEW_TRIPS

    def _is_table(self, buffer: int, inside: list[Stmt]) -> bool:
        written = any(isinstance(stmt, Store) and stmt.access.buffer == buffer for stmt in inside)
        return self.buffers[buffer].space is Space.LOCAL and not written


def _is_scaling(expr: Expr) -> bool:
    return isinstance(expr, Binary) and expr.op in (Op.MUL, Op.DIV, Op.QUOT, Op.SHL, Op.SHR)


def _is_looked_up(expr: Expr, counters: set[int]) -> bool:
    """A power of a counter, or a choice by its value."""
    match expr:
        case Binary(Op.SHL | Op.SHR, _, key) | Select(Binary(Op.EQ, key, Const()), _, Select()):
            return bool(variables(key) & counters)
    return False


class _NotConstant(Exception):
    pass


def _value(expr: Expr, known: Mapping[int, int]) -> int | None:
    def value_of(leaf: Leaf) -> int:
        if isinstance(leaf, Var) and leaf.index in known:
            return known[leaf.index]
        raise _NotConstant

    try:
        value = evaluate(expr, value_of)
    except _NotConstant:
        return None
    return value if value.bit_length() <= _WIDEST_CONSTANT else None


def _run(body: Body, known: dict[int, int]) -> Exit | Return | None:
    """Follows the constants through one trip, and gives the jump that it certainly takes."""
    for stmt in body:
        if isinstance(stmt, Exit | Return):
            return stmt
        if isinstance(stmt, Assign) and (value := _value(stmt.value, known)) is not None:
            known[stmt.target] = value
        elif isinstance(stmt, If) and (arm := _arm_that_stays(stmt, known)) is not None:
            if jump := _run(arm, known):
                return jump
        else:
            for register in assigned((stmt,)):
                known.pop(register, None)
    return None


def _arm_that_stays(stmt: If, known: Mapping[int, int]) -> Body | None:
    """The arm that is taken or, where the other one leaves early, the arm that goes on."""
    condition = _value(stmt.condition, known)
    if condition is not None:
        return stmt.then if condition else stmt.otherwise
    staying = [arm for arm in (stmt.then, stmt.otherwise) if not ends_in_jump(arm)]
    return staying[0] if len(staying) == 1 else None
