"""How deep an asynchronous kernel's pipeline is, and which arguments say how often it goes round."""

from cuq_lsp.kernel.expr import Binary, Const, Expr, Op, Param, Var
from cuq_lsp.kernel.program import MBARRIER_BYTES
from cuq_lsp.kernel.stmt import Assign, Drain, Loop, Open, Operate
from cuq_lsp.kernel.walk import loop_exits, statements, subexpressions
from cuq_lsp.search.machine.static_facts import StaticFacts

_MOST_STAGES = 8
_LARGEST_UNIT = 2**16


def trip_counts(facts: StaticFacts) -> list[int]:
    """Up to twice round the ring and one more, which brings every parity back. The most telling go first."""
    stages = _stages(facts)
    return list(dict.fromkeys([1, 2, stages + 1, 0, 2 * stages + 1, *range(3, 2 * stages + 1)]))


def trip_units(facts: StaticFacts) -> dict[int, int]:
    """For each argument that bounds a loop with asynchronous operations, how much of it makes one trip."""
    units: dict[int, int] = {}
    for loop in (stmt for stmt in facts.statements if isinstance(stmt, Loop)):
        if any(isinstance(stmt, Operate) for stmt in statements(loop.body)):
            tests = [branch.condition for branch, _ in loop_exits(loop)]
            sources = facts.computed_from(*(operand for test in tests for operand in _compared(test)))
            steps = [each for each in facts.statements if isinstance(each, Assign) and each.target in sources]
            scales = [
                _scale(part)
                for each in (*tests, *(step.value for step in steps))
                for part in subexpressions(each)
            ]
            unit = max(each for each in (1, *scales, *map(_stride, steps)) if each <= _LARGEST_UNIT)
            for index in (source.index for source in sources if isinstance(source, Param)):
                units[index] = max(unit, units.get(index, 1))
    return units


def _stages(facts: StaticFacts) -> int:
    """At least as many as it has, going by its mbarriers, its waits and its counters modulo a constant."""
    found = [2]
    for stmt in (stmt for stmt in facts.statements if isinstance(stmt, Operate)):
        if isinstance(stmt.operation, Drain):
            found.append(stmt.operation.pending + 2)
        elif isinstance(stmt.operation, Open):
            found.append((facts.kernel.buffers[stmt.operation.buffer].size or 0) // MBARRIER_BYTES)
        for part in (part for operand in stmt.operands for part in subexpressions(operand)):
            match part:
                case Binary(Op.MOD, _, Const(modulus)) if modulus <= _MOST_STAGES:
                    found.append(modulus)
    return min(max(found), _MOST_STAGES)


def _compared(test: Expr) -> list[Expr]:
    return [part for part in subexpressions(test) if isinstance(part, Var | Param)]


def _scale(part: Expr) -> int:
    match part:
        case Binary(Op.DIV | Op.QUOT | Op.MUL, _, Const(factor)) | Binary(Op.MUL, Const(factor), _):
            return abs(factor)
        case Binary(Op.SHR | Op.SHL, _, Const(bits)):
            return 1 << bits if 0 <= bits <= _LARGEST_UNIT.bit_length() else 1
    return 1


def _stride(step: Assign) -> int:
    """Of a counter."""
    for part in subexpressions(step.value):
        match part:
            case Binary(Op.ADD | Op.SUB, Var(step.target), Const(amount)):
                return abs(amount)
    return 1
