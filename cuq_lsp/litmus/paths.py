"""The ways through one thread's code, with the values that it reads left open.

In an expression, `Var(i)` is the value read by the thread's step number `i`.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce

from cuq_lsp.kernel.expr import Binary, Const, Expr, Op, Select, Var, Wrap
from cuq_lsp.kernel.walk import variables
from cuq_lsp.litmus.operations import Access, Barrier, Compute, Fence, Jump, Kind, Operand, Operation, decode
from cuq_lsp.litmus.syntax import Column, Label, LitmusError, Unsupported

MAX_LINES = 40
MAX_BRANCHES = 8


@dataclass(frozen=True)
class Step:
    operation: Access | Fence | Barrier
    value: Expr  # what a write writes, or a barrier's name
    depends_on: frozenset[int]  # the earlier reads that give that value or decided a branch


@dataclass(frozen=True)
class Path:
    registers: Mapping[str, Expr]
    steps: tuple[Step, ...] = ()
    conditions: tuple[Expr, ...] = ()

    def operand(self, operand: Operand) -> Expr:
        return Const(operand) if isinstance(operand, int) else self.registers.get(operand, Const(0))


def paths(column: Column, registers: Mapping[str, int]) -> list[Path]:
    """A loop that only polls is read as its last time round."""
    code = [decode(line) for line in column.code]
    if len(code) > MAX_LINES or sum(isinstance(line, Jump) for line in code) > MAX_BRANCHES:
        raise Unsupported(f"a thread with more than {MAX_LINES} lines or {MAX_BRANCHES} jumps")
    labels = {line.name: position for position, line in enumerate(code) if isinstance(line, Label)}
    for position, line in enumerate(code):
        if isinstance(line, Jump):
            if line.label not in labels:
                raise LitmusError(f"there is no label `{line.label}`")
            _require_polling(code[labels[line.label] : position + 1])
    return list(_follow(code, labels, 0, Path({name: Const(value) for name, value in registers.items()})))


def _require_polling(loop: Sequence[Operation]) -> None:
    """Earlier rounds can be dropped if they write nothing new and leave no register for the next."""
    unset = {line.target for line in loop if isinstance(line, Access)}
    for line in loop:
        if isinstance(line, Access):
            polls = line.kind is Kind.READ or line.function == "cas"
            harmless = polls and unset.isdisjoint(line.operands)
            unset.discard(line.target)
        elif isinstance(line, Jump):
            harmless = unset.isdisjoint((line.left, line.right))
        else:
            harmless = isinstance(line, Label | Fence)
        if not harmless:
            raise Unsupported("a loop that does more than poll")


def _follow(code: Sequence[Operation], labels: Mapping[str, int], start: int, path: Path) -> Iterator[Path]:
    for position, line in enumerate(code[start:], start):
        if isinstance(line, Jump):
            operands = path.operand(line.left), path.operand(line.right)
            taken, passed = (Op.EQ, Op.NE) if line.if_equal else (Op.NE, Op.EQ)
            if labels[line.label] > position:
                yield from _follow(code, labels, labels[line.label], _given(path, Binary(taken, *operands)))
            if line.if_equal and line.left == line.right:
                return
            path = _given(path, Binary(passed, *operands))
        elif isinstance(line, Compute):
            total = reduce(lambda a, b: _machine(Op.ADD, a, b), map(path.operand, line.addends))
            path = replace(path, registers={**path.registers, line.target: total})
        elif not isinstance(line, Label):
            path = _perform(path, line)
    yield path


def _given(path: Path, condition: Expr) -> Path:
    return replace(path, conditions=(*path.conditions, condition))


def _perform(path: Path, operation: Access | Fence | Barrier) -> Path:
    own = len(path.steps)
    value: Expr = Const(0)
    registers = dict(path.registers)
    if isinstance(operation, Barrier):
        value = path.operand(operation.name)
    elif isinstance(operation, Access):
        if operation.kind is not Kind.READ:
            value = _written(operation.function, Var(own), [*map(path.operand, operation.operands)])
        if operation.target is not None:
            registers[operation.target] = Var(own)
    depends_on = frozenset().union(*map(variables, (value, *path.conditions))) - {own}
    return Path(registers, (*path.steps, Step(operation, value, depends_on)), path.conditions)


def _written(function: str, old: Expr, operands: list[Expr]) -> Expr:
    if function == "cas":
        return Select(Binary(Op.EQ, old, operands[0]), operands[1], old)
    if function == "exch":
        return operands[0]
    return _machine(Op.ADD if function == "add" else Op.SUB, old, operands[0])


def _machine(op: Op, left: Expr, right: Expr) -> Expr:
    return Wrap(32, True, Binary(op, left, right))
