"""Which values each value depends on, whatever the order of the statements."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import assert_never

from cuq_lsp.kernel.dependence import Dependences
from cuq_lsp.kernel.expr import Binary, Expr, Float, FloatOp, Op, Param, Select, Special, Var
from cuq_lsp.kernel.stmt import (
    Assign,
    Assume,
    Block,
    Body,
    Exit,
    Fence,
    Havoc,
    If,
    Load,
    Loop,
    Meet,
    MemoryStmt,
    Operate,
    Return,
    Stmt,
    Store,
    Unsupported,
    Update,
)
from cuq_lsp.kernel.walk import bodies, expressions, operands, subexpressions

_COMPARISONS = (Op.EQ, Op.NE, Op.LT, Op.LE, FloatOp.EQ, FloatOp.LT, FloatOp.LE)


@dataclass(frozen=True, slots=True)
class BufferValue:
    """Whatever a buffer holds."""

    buffer: int


@dataclass(frozen=True, slots=True)
class Arbitrary:
    """The result of a `Havoc`, or of a meeting that some lane may miss."""


# A register is its number.
Source = int | Param | Special | BufferValue | Arbitrary


def inputs(expr: Expr) -> set[Source]:
    """What an expression reads directly."""
    return {
        part.index if isinstance(part, Var) else part
        for part in subexpressions(expr)
        if isinstance(part, Var | Param | Special)
    }


def is_comparison(expr: Expr) -> bool:
    return isinstance(expr, Binary | Float) and expr.op in _COMPARISONS


def operand_inputs(expr: Expr) -> set[Source]:
    """As `inputs`, without what is only compared, or chooses between the arms of a `Select`."""
    if is_comparison(expr):
        return set()
    if isinstance(expr, Select):
        return operand_inputs(expr.then) | operand_inputs(expr.otherwise)
    return set().union(*map(operand_inputs, operands(expr))) if operands(expr) else inputs(expr)


def copied_inputs(expr: Expr) -> set[Source]:
    """As `operand_inputs`, without what float arithmetic consumes."""
    if isinstance(expr, Float):
        return set()
    parts = operands(expr)[isinstance(expr, Select) :]
    return set().union(*map(copied_inputs, parts)) if parts else inputs(expr)


class DataFlow:
    """Data flow through registers and memory, and the branches that each statement is under."""

    def __init__(self, body: Body, reads: Callable[[Expr], set[Source]] = inputs) -> None:
        self._reads = reads
        self._data = Dependences[Source]()
        self._writers: dict[Source, list[Stmt]] = defaultdict(list)
        self._branches: dict[int, list[If]] = defaultdict(list)  # one object may stand in several places
        self._visit(body, None)

    def behind(self, *exprs: Expr) -> set[Source]:
        """Everything that the values are computed from."""
        return self._data.behind(source for expr in exprs for source in self._reads(expr))

    def ahead(self, sources: Iterable[Source]) -> set[Source]:
        """Everything that is computed from these."""
        return self._data.ahead(sources)

    def slice(self, roots: Iterable[Stmt], values: Iterable[Source] = ()) -> "Slice":
        """What decides whether and where the `roots` act, and what `values` are."""
        found = Slice(set(), set())
        pending = list(values)

        def keep(stmt: Stmt) -> None:
            if not found.has(stmt):
                found.statement_ids.add(id(stmt))
                pending.extend(source for expr in _controls(stmt) for source in inputs(expr))
                for branch in self._branches.get(id(stmt), ()):
                    keep(branch)

        for root in roots:
            keep(root)
        while pending:
            source = pending.pop()
            if source not in found.values:
                found.values.add(source)
                pending += self._data.sources(source)
                for writer in self._writers.get(source, ()):
                    keep(writer)
        return found

    def _visit(self, body: Body, branch: If | None) -> None:
        for stmt in body:
            if branch is not None:
                self._branches[id(stmt)].append(branch)
            for written, used in self._effects(stmt):
                self._data.add(written, used)
                self._writers[written].append(stmt)
            for inner in bodies(stmt):
                self._visit(inner, stmt if isinstance(stmt, If) else branch)

    def _effects(self, stmt: Stmt) -> Iterable[tuple[Source, set[Source]]]:
        match stmt:
            case Assign(target, value):
                yield target, self._reads(value)
            case Havoc(_, target):
                yield target, {Arbitrary()}
            case Load() | Store() | Update():
                if not isinstance(stmt, Store):
                    yield stmt.target, {BufferValue(stmt.access.buffer)}
                if not isinstance(stmt, Load):
                    yield BufferValue(stmt.access.buffer), self._reads(stmt.value)
            case Meet():
                if stmt.target is not None:
                    yield stmt.target, {Arbitrary(), *self._reads(stmt.offer), *self._reads(stmt.lane)}
            case Assume() | Unsupported() | Fence() | Operate() | If() | Loop() | Block() | Exit() | Return():
                pass
            case _:
                assert_never(stmt)


@dataclass(frozen=True)
class Slice:
    values: set[Source]
    statement_ids: set[int]

    def has(self, stmt: Stmt) -> bool:
        return id(stmt) in self.statement_ids


def _controls(stmt: Stmt) -> tuple[Expr, ...]:
    """The conditions, addresses and masks of a statement, as opposed to the data that it moves."""
    if isinstance(stmt, MemoryStmt):
        return (stmt.access.offset,)
    if isinstance(stmt, Meet):
        return () if stmt.mask is None else (stmt.mask,)
    return () if isinstance(stmt, Assign) else expressions(stmt)
