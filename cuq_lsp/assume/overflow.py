"""Chooses the operations that a proof may suppose not to overflow. All others wrap.

The lowering offers an `Assume` for each `+`, `-` and `*`, and is exact without any of them. One stays
only if it is about index arithmetic, and if small launches meet it.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

from cuq_lsp.assume.sampling import met_by_small_launches
from cuq_lsp.assume.sinking import sink_assumptions
from cuq_lsp.base.budget import Budget
from cuq_lsp.kernel.dataflow import BufferValue, DataFlow, Source, inputs, is_comparison
from cuq_lsp.kernel.expr import Binary, Const, Expr, Float, Geometry, Op, Param, Select, Special
from cuq_lsp.kernel.program import Kernel, Space
from cuq_lsp.kernel.stmt import Assume, Because, Body, If, Load, Loop, Stmt, Store
from cuq_lsp.kernel.walk import access_of, loop_exits, operands, rewrite, statements, variables


def select_overflow_assumptions(kernel: Kernel, budget: Budget) -> Body:
    offers = overflow_offers(kernel.body)
    if not offers:
        return kernel.body
    indexing = _index_arithmetic(kernel)
    wanted = {register: offer for register, offer in offers.items() if register in indexing}
    body = sink_assumptions(_with_only(wanted.values(), kernel.body), wanted)
    return _with_only(met_by_small_launches(replace(kernel, body=body), list(wanted.values()), budget), body)


def overflow_offers(body: Body) -> dict[int, Assume]:
    """By the register that is to fit its type."""
    assumed = (stmt for stmt in statements(body) if isinstance(stmt, Assume))
    return {_result(stmt.condition): stmt for stmt in assumed if stmt.because is Because.OVERFLOW}


def _result(condition: Expr) -> int:
    """Before the range of the result stand the cases of an operand below zero."""
    if isinstance(condition, Binary) and condition.op is Op.EITHER:
        return _result(condition.right)
    [register] = variables(condition)
    return register


def _with_only(offers: Iterable[Assume], body: Body) -> Body:
    dropped = set(overflow_offers(body).values()).difference(offers)
    return rewrite(body, lambda stmt: () if isinstance(stmt, Assume) and stmt in dropped else (stmt,))


def _index_arithmetic(kernel: Kernel) -> set[Source]:
    """What reaches an address that may race or a loop's bound, or guards an index without being data."""
    # What goes to global memory is a result, even where the kernel reads indices from the same buffer.
    body = rewrite(kernel.body, lambda stmt: () if _is_output(kernel, stmt) else (stmt,))
    values, tests = (DataFlow(body, partial(_inputs, compared=each)) for each in (False, True))
    addresses = values.behind(*_racing_offsets(kernel))
    loops = (stmt for stmt in statements(kernel.body) if isinstance(stmt, Loop))
    bounds = (test.condition for loop in loops for test, _ in loop_exits(loop))
    indices = tests.ahead(filter(_varies, addresses))
    guards = (
        stmt.condition
        for stmt in statements(kernel.body)
        if isinstance(stmt, If) or (isinstance(stmt, Assume) and stmt.because is Because.PANIC)
        if not indices.isdisjoint(inputs(stmt.condition))
    )
    data = values.ahead(map(BufferValue, range(len(kernel.buffers))))
    return addresses | tests.behind(*bounds) | (tests.behind(*guards) - data)


def _is_output(kernel: Kernel, stmt: Stmt) -> bool:
    return isinstance(stmt, Store) and kernel.buffers[stmt.access.buffer].space is Space.GLOBAL


def _racing_offsets(kernel: Kernel) -> Iterator[Expr]:
    accesses = [(stmt, access) for stmt in statements(kernel.body) if (access := access_of(stmt))]
    written = {access.buffer for stmt, access in accesses if not isinstance(stmt, Load)}
    for _, access in accesses:
        if access.buffer in written and kernel.buffers[access.buffer].space is not Space.LOCAL:
            yield access.offset


def _varies(source: Source) -> bool:
    if isinstance(source, Special):
        return source.geometry in (Geometry.THREAD_IDX, Geometry.BLOCK_IDX)
    return not isinstance(source, Param)


def _inputs(expr: Expr, compared: bool) -> set[Source]:
    """Leaves out floats, what is masked, and unless `compared` what is only compared."""
    match expr:
        case Float():
            return set()
        case Binary(Op.MOD, _, Const(modulus)) if modulus.bit_count() == 1:
            return set()
        case _ if is_comparison(expr) and not compared:
            return set()
    parts = operands(expr)[isinstance(expr, Select) and not compared :]
    return set().union(*(_inputs(part, compared) for part in parts)) if parts else inputs(expr)
