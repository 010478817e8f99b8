"""Chooses the operations that a proof may suppose not to overflow. All others wrap.

The lowering offers an `Assume` for each `+`, `-`, `*`, `<<` and narrowing cast, and is exact without any of
them. One stays only if it is about index arithmetic, and if small launches meet it.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial

from cuq_lsp.assume.sampling import met_by_small_launches
from cuq_lsp.assume.sinking import sink_assumptions
from cuq_lsp.base.budget import Budget
from cuq_lsp.kernel.dataflow import BufferValue, DataFlow, Source, inputs, is_comparison
from cuq_lsp.kernel.expr import Binary, Const, Expr, Float, Op, Param, Select, Special, is_index
from cuq_lsp.kernel.origin import CAST, INDICES, NARROW, SHIFT, Lowered
from cuq_lsp.kernel.program import Kernel, Space
from cuq_lsp.kernel.stmt import Assign, Assume, Because, Body, If, Load, Loop, Operate, Stmt, Store
from cuq_lsp.kernel.walk import access_of, loop_exits, operands, rewrite, statements, variables


def select_overflow_assumptions(lowered: Lowered, budget: Budget) -> Body:
    """For a race proof, in which casts and shifts stay exact."""
    kernel, offers = lowered.kernel, overflow_offers(lowered.kernel.body)
    if not offers:
        return kernel.body
    flow = _IndexFlow(kernel)
    indexing = flow.reaching(_racing_offsets(kernel)) | flow.loop_bounds() | flow.deciding_operations()
    wanted = {
        register: offer
        for register, offer in offers.items()
        if register in indexing
        and lowered.origins[offer.site].operation not in (CAST, SHIFT, NARROW, *INDICES)
    }
    plain = replace(kernel, body=_without(offers.values(), kernel.body))
    return _selected(plain, wanted, _about_indices(lowered, offers), budget)


def for_every_access(
    lowered: Lowered, offers: Mapping[int, Assume], budget: Budget
) -> tuple[Body, dict[int, set[int]]]:
    """Adds to the chosen offers those that bear on any access. Gives the buffers that each site bears on."""
    kernel, chosen = lowered.kernel, overflow_offers(lowered.kernel.body)
    local = _about_indices(lowered, offers)
    offsets = defaultdict(list)
    for access in filter(None, map(access_of, statements(kernel.body)) if offers else ()):
        offsets[access.buffer].append(access.offset)
    flow = _IndexFlow(kernel)
    reaching = {buffer: flow.reaching(each) for buffer, each in offsets.items()}
    buffers = {key: {buffer for buffer in reaching if key in reaching[buffer]} for key in offers}
    wanted = {key: each for key, each in offers.items() if buffers[key] and key not in chosen | local}
    # Small launches outgrow these types, which excuses nothing.
    narrow = [each for each in wanted.values() if lowered.origins[each.site].operation == NARROW]
    body = _with(local, _selected(kernel, wanted, local, budget, kept=narrow))
    return body, {offer.site: buffers[key] for key, offer in offers.items()}


def _about_indices(lowered: Lowered, offers: Mapping[int, Assume]) -> dict[int, Assume]:
    return {key: each for key, each in offers.items() if lowered.origins[each.site].operation in INDICES}


def _selected(
    kernel: Kernel,
    wanted: Mapping[int, Assume],
    indices: Mapping[int, Assume],
    budget: Budget,
    kept: Iterable[Assume] = (),
) -> Body:
    """The offer of an index stands before its register here, so neither that nor the length sinks past it."""

    def preceded(stmt: Stmt) -> tuple[Stmt, ...]:
        offer = indices.get(stmt.target) if isinstance(stmt, Assign) else None
        return (offer, stmt) if offer else (stmt,)

    body = _with(wanted, rewrite(kernel.body, preceded) if indices else kernel.body)
    body = _without(indices.values(), sink_assumptions(body, wanted))
    met = met_by_small_launches(replace(kernel, body=body), list(wanted.values()), budget)
    return _without(set(wanted.values()).difference(met, kept), body)


def overflow_offers(body: Body) -> dict[int, Assume]:
    """By the register that is to fit its type."""
    assumed = (stmt for stmt in statements(body) if isinstance(stmt, Assume))
    return {_result(stmt.condition): stmt for stmt in assumed if stmt.because is Because.OVERFLOW}


def _result(condition: Expr) -> int:
    """Before the range of the result stand the cases of an operand below zero."""
    if isinstance(condition, Binary) and condition.op is Op.EITHER:
        return _result(condition.right)
    if isinstance(condition, Binary) and condition.op is Op.LT:  # an index, and its length
        return _result(condition.left)
    [register] = variables(condition)
    return register


def _with(offers: Mapping[int, Assume], body: Body) -> Body:
    def followed(stmt: Stmt) -> tuple[Stmt, ...]:
        return (stmt, offers[stmt.target]) if isinstance(stmt, Assign) and stmt.target in offers else (stmt,)

    return rewrite(body, followed) if offers else body


def _without(offers: Iterable[Assume], body: Body) -> Body:
    dropped = set(offers)
    return rewrite(body, lambda stmt: () if isinstance(stmt, Assume) and stmt in dropped else (stmt,))


class _IndexFlow:
    def __init__(self, kernel: Kernel) -> None:
        # What goes to global memory is a result, even where the kernel reads indices from the same buffer.
        body = rewrite(kernel.body, lambda stmt: () if _is_output(kernel, stmt) else (stmt,))
        self._values, self._tests = (
            DataFlow(body, partial(_inputs, compared=each)) for each in (False, True)
        )
        self._data = self._values.ahead(map(BufferValue, range(len(kernel.buffers))))
        self._loops = [stmt for stmt in statements(kernel.body) if isinstance(stmt, Loop)]
        self._around_operations = [
            stmt.condition
            for stmt in statements(kernel.body)
            if isinstance(stmt, If) and any(isinstance(each, Operate) for each in statements((stmt,)))
        ]
        self._guards = [
            (stmt.condition, inputs(stmt.condition))
            for stmt in statements(kernel.body)
            if isinstance(stmt, If) or (isinstance(stmt, Assume) and stmt.because is Because.PANIC)
        ]

    def reaching(self, offsets: Iterable[Expr]) -> set[Source]:
        """What reaches one of these, or guards its index without being data."""
        addresses = self._values.behind(*offsets)
        indices = self._tests.ahead(filter(_varies, addresses))
        guards = (guard for guard, reads in self._guards if not indices.isdisjoint(reads))
        return addresses | (self._tests.behind(*guards) - self._data)

    def loop_bounds(self) -> set[Source]:
        return self._tests.behind(*(test.condition for loop in self._loops for test, _ in loop_exits(loop)))

    def deciding_operations(self) -> set[Source]:
        return self._tests.behind(*self._around_operations) - self._data


def _is_output(kernel: Kernel, stmt: Stmt) -> bool:
    return isinstance(stmt, Store) and kernel.buffers[stmt.access.buffer].space is Space.GLOBAL


def _racing_offsets(kernel: Kernel) -> Iterator[Expr]:
    accesses = [(stmt, access) for stmt in statements(kernel.body) if (access := access_of(stmt))]
    written = {access.buffer for stmt, access in accesses if not isinstance(stmt, Load)}
    for _, access in accesses:
        if access.buffer in written and kernel.buffers[access.buffer].space is not Space.LOCAL:
            yield access.offset


def _varies(source: Source) -> bool:
    return is_index(source) or not isinstance(source, Param | Special)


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
