"""Divergence analysis: which values differ between threads, and which branches decide who reaches a site.

Trusted where `assume` shows with it that a warp or a warpgroup stays together.
"""

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping
from math import prod
from typing import assert_never

from cuq_lsp.kernel.evaluate import evaluate, evaluate_at_start, launch_value
from cuq_lsp.kernel.expr import RANK, Const, Expr, Geometry, Param, Special, Var
from cuq_lsp.kernel.program import EVERY_LANE, WARP_SIZE, Kernel, Launch, Space, Thread
from cuq_lsp.kernel.stmt import (
    Assign,
    Await,
    Block,
    Body,
    ClusterWait,
    Collective,
    Exit,
    If,
    Load,
    Loop,
    Meet,
    Operate,
    Return,
    SimpleStmt,
    Stmt,
    Store,
    Update,
)
from cuq_lsp.kernel.walk import map_operands, operands, site_of, statements, subexpressions, target_of

_Dividers = Mapping[int, If]  # by site
_Jumps = list[tuple[Exit | Return, _Dividers]]  # that only some threads take, and why
_Values = tuple[int, ...]  # one for each thread of a group


class Uniformity:
    """Among the threads that differ only in these `indices`.

    A block barrier does not wait for a thread that has returned, so by default a return divides nothing.
    The trusted uses set `returns_divide`, which also counts the waits that only some threads make.
    """

    def __init__(
        self,
        kernel: Kernel,
        indices: Container[Geometry] = (Geometry.THREAD_IDX,),
        returns_divide: bool = False,
    ) -> None:
        self._kernel, self._indices, self._returns_divide = kernel, indices, returns_divide
        self._varying: set[int] = set()
        self._dividers: dict[int | None, dict[int, If]] = defaultdict(dict)
        self._unsteady: set[int] = set()  # buffers whose cells the threads may find to differ
        before = -1
        while len(self._varying) + len(self._unsteady) > before:
            before = len(self._varying) + len(self._unsteady)
            self._follow(kernel.body, {})

    def varies(self, expr: Expr) -> bool:
        if isinstance(expr, Special):
            return expr.geometry in self._indices
        return expr.index in self._varying if isinstance(expr, Var) else any(map(self.varies, operands(expr)))

    def is_reached(self, site: int) -> bool:
        return site in self._dividers

    def dividers(self, site: int) -> list[If]:
        """The branches that decide, thread by thread, whether or how often a site is reached."""
        return sorted(self._dividers.get(site, {}).values(), key=lambda branch: branch.site)

    def _follow(self, body: Body, dividers: _Dividers) -> tuple[_Jumps, bool]:
        """Also gives whether any thread falls off the end."""
        jumps: _Jumps = []
        for stmt in body:
            self._dividers[site_of(stmt)].update(dividers)
            own, goes_on = self._step(stmt, dividers)
            jumps += own
            if not goes_on:
                return jumps, False
            dividers = _past(own, dividers)
        return jumps, True

    def _step(self, stmt: Stmt, dividers: _Dividers) -> tuple[_Jumps, bool]:
        if isinstance(stmt, Exit | Return):
            divides = dividers and (isinstance(stmt, Exit) or self._returns_divide)
            return [(stmt, dividers)] if divides else [], False
        if isinstance(stmt, Block):
            return [
                each for each in self._follow(stmt.body, dividers)[0] if each[0] != Exit(stmt.label)
            ], True
        if isinstance(stmt, Loop):
            jumps, _ = self._follow(stmt.body, dividers)
            later = _past(jumps, dividers)
            return self._follow(stmt.body, later)[0] if len(later) > len(dividers) else jumps, False
        if isinstance(stmt, If):
            inner = {**dividers, stmt.site: stmt} if self._divides(stmt) else dividers
            ends = [
                self._follow(stmt.then if holds else stmt.otherwise, inner) for holds in self._outcomes(stmt)
            ]
            return [each for jumps, _ in ends for each in jumps], any(goes_on for _, goes_on in ends)
        if isinstance(stmt, SimpleStmt):
            if (target := target_of(stmt)) is not None and self._result_varies(stmt, bool(dividers)):
                self._varying.add(target)
            if self._returns_divide and not self._unsteady and self._waits_apart(stmt, bool(dividers)):
                writes = (each for each in statements(self._kernel.body) if isinstance(each, Store | Update))
                self._unsteady = {each.access.buffer for each in writes}
            return [], True
        assert_never(stmt)

    def _waits_apart(self, stmt: Stmt, is_divided: bool) -> bool:
        """A write may then come after one thread's read and before another's, without a race."""
        match stmt:
            case Operate(_, Await() | ClusterWait(), given):
                return is_divided or any(map(self.varies, given))
            case Meet(_, mask, Collective.SYNC) if mask is not None:
                return mask != EVERY_LANE and (is_divided or self.varies(mask))
        return False

    def _outcomes(self, branch: If) -> Iterable[bool]:
        return True, False

    def _divides(self, branch: If) -> bool:
        return self.varies(branch.condition)

    def _result_varies(self, stmt: Stmt, is_divided: bool) -> bool:
        """Without a race, threads that read one cell at one point of the program read one value."""
        match stmt:
            case Assign(_, value) if not is_divided:
                return self.varies(value)
            case Meet(mask=mask, offer=offer) if not is_divided:
                return mask is not None and (self.varies(mask) or self.varies(offer))
            case Load(_, _, access) if not is_divided:
                is_steady = not access.strong and access.buffer not in self._unsteady
                return not is_steady or self._is_private(stmt) or self.varies(access.offset)
        return True

    def _is_private(self, load: Load) -> bool:
        return self._kernel.buffers[load.access.buffer].space is Space.LOCAL


def _past(jumps: _Jumps, dividers: _Dividers) -> _Dividers:
    return {**dividers, **{site: by for _, each in jumps for site, by in each.items()}} if jumps else dividers


class IndexDependence(Uniformity):
    """Which values are computed from an index when a site is reached. What memory supplies is not."""

    def __init__(self, kernel: Kernel, indices: Container[Geometry], site: int) -> None:
        self._guards = {branch.site for branch in Uniformity(kernel, indices).dividers(site)}
        super().__init__(kernel, indices)

    def _divides(self, branch: If) -> bool:
        """A guard of the site only selects the threads that come."""
        return branch.site not in self._guards and super()._divides(branch)

    def _result_varies(self, stmt: Stmt, is_divided: bool) -> bool:
        if isinstance(stmt, Load) and self._is_private(stmt):
            stores = (each for each in statements(self._kernel.body) if isinstance(each, Store))
            return any(self.varies(each.value) for each in stores if each.access.buffer == stmt.access.buffer)
        if isinstance(stmt, Meet):
            return self.varies(stmt.offer)
        return isinstance(stmt, Assign) and super()._result_varies(stmt, is_divided)


class GroupUniformity(Uniformity):
    """Among the threads of one warp or warpgroup of a known block. It computes what their indices decide."""

    def __init__(self, kernel: Kernel, launch: Launch, ranks: range) -> None:
        self._launch, self._ranks = launch, ranks
        self._known: dict[Expr, _Values | None] = {}
        self._definitions: dict[int | None, list[Stmt]] = defaultdict(list)
        for stmt in statements(kernel.body):
            self._definitions[target_of(stmt)].append(stmt)
        super().__init__(kernel, returns_divide=True)

    def varies(self, expr: Expr) -> bool:
        values = self._values(expr)
        return len(set(values)) > 1 if values else super().varies(expr)

    def _outcomes(self, branch: If) -> set[bool]:
        return set(map(bool, self._values(branch.condition) or (True, False)))

    def _divides(self, branch: If) -> bool:
        return len(self._outcomes(branch)) > 1 and super()._divides(branch)

    def _values(self, expr: Expr) -> _Values | None:
        """If it depends on the thread's index alone."""
        if expr not in self._known:
            self._known[expr] = None
            self._known[expr] = self._evaluated(expr)
        return self._known[expr]

    def _evaluated(self, expr: Expr) -> _Values | None:
        if expr == RANK:
            return tuple(self._ranks)
        if isinstance(expr, Special):
            threads = (Thread(0, rank) for rank in self._ranks)
            is_own = expr.geometry is Geometry.THREAD_IDX
            return tuple(launch_value(expr, self._launch, each) for each in threads) if is_own else None
        if isinstance(expr, Var):
            first, *others = self._definitions.get(expr.index, [Return()])
            return self._values(first.value) if isinstance(first, Assign) and not others else None
        parts = operands(expr)
        columns = [values for part in parts if (values := self._values(part))]
        if len(columns) < len(parts) or isinstance(expr, Param):
            return None
        rows = zip(*columns, strict=True) if columns else [()] * len(self._ranks)
        constants = (dict(zip(parts, map(Const, row), strict=True)) for row in rows)
        return tuple(evaluate(map_operands(expr, each.__getitem__), lambda _: 0) for each in constants)


def groups(launch: Launch, size: int) -> list[range]:
    """The ranks of each warp or warpgroup of a block."""
    threads = prod(launch.block)
    return [range(first, min(first + size, threads)) for first in range(0, threads, size)]


def keeps_warps_whole(condition: Expr, launch: Launch) -> bool:
    """Whether a condition on the thread's index alone is the same across each warp, as `t < 32` is."""
    if any(isinstance(part, Var | Param) for part in subexpressions(condition)):
        return False
    holds = [
        bool(evaluate_at_start(condition, launch, Thread(0, rank)))
        for rank in range(max(prod(launch.block), WARP_SIZE))
    ]
    return all(each == holds[rank - 1] for rank, each in enumerate(holds) if rank % WARP_SIZE)
