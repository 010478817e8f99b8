"""The numbers that a kernel's own text suggests trying."""

from collections import defaultdict

from cuq_lsp.kernel.dataflow import BufferValue, Source, is_comparison
from cuq_lsp.kernel.expr import (
    INDEX_GEOMETRIES,
    Binary,
    Const,
    Expr,
    Float,
    Geometry,
    Op,
    Param,
    Special,
    is_index,
)
from cuq_lsp.kernel.floats import from_bits
from cuq_lsp.kernel.program import MAX_BLOCK_THREADS, Space
from cuq_lsp.kernel.stmt import Assume, Because, If
from cuq_lsp.kernel.walk import expressions, operands, subexpressions
from cuq_lsp.search.machine.static_facts import StaticFacts

_SMALLEST_LIMIT, _LARGEST_LIMIT = 4, 10_000
_LARGEST_GROUP = 64
_LINEAR_IF_EITHER_IS_FIXED = (Op.MUL, Op.AND, Op.OR, Op.XOR)
_LINEAR_IF_RIGHT_IS_FIXED = (Op.DIV, Op.MOD, Op.QUOT, Op.REM, Op.SHL, Op.SHR)
_LARGEST_THRESHOLD = 2**31 - 2  # larger bounds are the limits of types


def thresholds(facts: StaticFacts) -> dict[Source, list[int]]:
    """For each argument and buffer, the constants that a branch compares something made from it with."""
    found: dict[Source, set[int]] = defaultdict(set)
    for part in _steering_parts(facts):
        for constant, other in (operands(part), operands(part)[::-1]) if is_comparison(part) else ():
            if isinstance(constant, Const) and (value := _number(part, constant.value)) is not None:
                for source in facts.flow.behind(other):
                    if isinstance(source, Param | BufferValue):
                        found[source].add(value)
    return {source: sorted(values, key=abs) for source, values in found.items()}


def limits(facts: StaticFacts) -> list[int]:
    """The largest constants that a branch compares with, of those that a loop can count up to."""
    compared = (
        operand for part in _steering_parts(facts) if is_comparison(part) for operand in operands(part)
    )
    values = {operand.value for operand in compared if isinstance(operand, Const)}
    return sorted(value for value in values if _SMALLEST_LIMIT <= value <= _LARGEST_LIMIT)[-2:]


def divisors(facts: StaticFacts, argument: Param) -> set[int]:
    """The constants that divide something made from this argument, as a tile's size does."""
    return {
        1 << part.right.value if part.op is Op.SHR else part.right.value
        for part in _steering_parts(facts)
        if isinstance(part, Binary) and part.op in (Op.DIV, Op.QUOT, Op.SHR) and isinstance(part.right, Const)
        if part.right.value > 0 and facts.computed_from(part.left) == {argument}
    }


def block_groups(facts: StaticFacts) -> list[int]:
    """The largest constants by which the kernel groups its blocks, or steps from one to another."""
    values = {
        1 << constant.value if part.op is Op.SHR else abs(constant.value)
        for part in _steering_parts(facts)
        if isinstance(part, Binary) and part.op not in (Op.MUL, Op.SHL)
        for constant, other in (operands(part), operands(part)[::-1])
        if isinstance(constant, Const) and abs(constant.value) <= _LARGEST_GROUP
        if (part.op is not Op.SHR or constant.value > 0) and _geometries(facts, other) == {Geometry.BLOCK_IDX}
    }
    return sorted(value for value in values if _SMALLEST_LIMIT <= value <= _LARGEST_GROUP)[-2:]


def _geometries(facts: StaticFacts, expr: Expr) -> set[Geometry]:
    """The kinds of index that a value is computed from."""
    behind = (source.geometry for source in facts.flow.behind(expr) if isinstance(source, Special))
    return set(INDEX_GEOMETRIES).intersection(behind)


def sizes(facts: StaticFacts) -> set[int]:
    """The constants and array lengths that could be the extent of a block."""
    found = {
        operand.value + offset
        for part in _steering_parts(facts)
        for operand in operands(part)
        if isinstance(operand, Const)
        for offset in ((0, 1) if isinstance(part, Binary) and part.op in (Op.AND, Op.LE) else (0,))
    }
    found |= {
        1 << part.right.value
        for part in _steering_parts(facts)
        if isinstance(part, Binary) and part.op in (Op.SHL, Op.SHR) and isinstance(part.right, Const)
        if 0 <= part.right.value < MAX_BLOCK_THREADS.bit_length()
    }
    for buffer, use in zip(facts.kernel.buffers, facts.uses, strict=True):
        if buffer.space is Space.SHARED and buffer.size:
            found |= {buffer.size // use.element, buffer.size // use.element // 2}
    return {value for value in found if 1 < value <= MAX_BLOCK_THREADS}


def block_strides(facts: StaticFacts) -> set[int]:
    """The constants that a block's index is multiplied by before a thread's index is added."""

    def is_index(expr: Expr, geometry: Geometry) -> bool:
        return isinstance(expr, Special) and expr.geometry is geometry

    return {
        factor.value
        for part in _steering_parts(facts)
        if isinstance(part, Binary) and part.op is Op.ADD
        for scaled, thread in (operands(part), operands(part)[::-1])
        if is_index(thread, Geometry.THREAD_IDX) and isinstance(scaled, Binary) and scaled.op is Op.MUL
        for block, factor in (operands(scaled), operands(scaled)[::-1])
        if is_index(block, Geometry.BLOCK_IDX) and isinstance(factor, Const)
    }


def factors(facts: StaticFacts) -> list[Param]:
    """The arguments that multiply, divide, shift or mask something that is no constant."""
    found: set[Source] = set()
    for part in _steering_parts(facts):
        if not isinstance(part, Binary):
            continue
        if part.op in _LINEAR_IF_RIGHT_IS_FIXED:
            found |= facts.computed_from(part.right)
        elif part.op in _LINEAR_IF_EITHER_IS_FIXED and Const not in map(type, operands(part)):
            sources = map(facts.computed_from, operands(part))
            found.update(*(each for each in sources if not any(map(_varies, each))))
    params = (Param(index) for index, scalar in enumerate(facts.kernel.params) if not scalar.is_float)
    return [each for each in params if each in found]


def guarded(facts: StaticFacts) -> set[Source]:
    """What a branch compares an index with, and so may be smaller than the launch."""
    branches = (stmt for stmt in facts.statements if isinstance(stmt, If))
    compared = (part for stmt in branches for part in subexpressions(stmt.condition) if is_comparison(part))
    sides = ([facts.computed_from(each) for each in operands(part)] for part in compared)
    return {
        source
        for both in sides
        for index, limit in (both, both[::-1])
        if any(map(_varies, index))
        for source in limit - index
    }


def _varies(source: Source) -> bool:
    """From one thread to another."""
    return is_index(source) or isinstance(source, BufferValue)


def _steering_parts(facts: StaticFacts) -> list[Expr]:
    return [
        part
        for stmt in facts.statements
        if facts.steering.has(stmt) and not (isinstance(stmt, Assume) and stmt.because is Because.BOUNDS)
        for expr in expressions(stmt)
        for part in subexpressions(expr)
    ]


def _number(comparison: Expr, constant: int) -> int | None:
    value = from_bits(constant, comparison.bits) if isinstance(comparison, Float) else constant
    is_equality = isinstance(comparison, Binary) and comparison.op in (Op.EQ, Op.NE)
    return int(value) if is_equality or abs(value) <= _LARGEST_THRESHOLD else None
