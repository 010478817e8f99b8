"""Divergence analysis: which values and branches differ between the threads of a block. No proof uses it."""

from collections.abc import Iterator, Set
from math import prod

from cuq_lsp.kernel.evaluate import evaluate, launch_value
from cuq_lsp.kernel.expr import Expr, Geometry, Param, Special, Var
from cuq_lsp.kernel.program import WARP_SIZE, Kernel, Launch, Space, Thread
from cuq_lsp.kernel.stmt import Assign, Block, Body, Exit, Havoc, If, Load, Meet, Stmt, Store, Update
from cuq_lsp.kernel.walk import bodies, enclosing, statements, subexpressions, target_of


class Uniformity:
    def __init__(self, kernel: Kernel, indices: Set[Geometry] = frozenset([Geometry.THREAD_IDX])) -> None:
        self._kernel = kernel
        self._indices = indices
        self._varying: set[int] = set()
        while found := set(self._newly_varying(kernel.body, under_branch=False)) - self._varying:
            self._varying |= found

    def varies(self, expr: Expr) -> bool:
        return any(
            (isinstance(part, Var) and part.index in self._varying)
            or (isinstance(part, Special) and part.geometry in self._indices)
            for part in subexpressions(expr)
        )

    def dividers(self, site: int) -> list[If]:
        """The branches that decide, thread by thread, whether or how often a site is reached."""
        path = enclosing(self._kernel.body, site)
        around = [stmt for stmt in path[:-1] if isinstance(stmt, If)]
        skipping = [branch for stmt in path if isinstance(stmt, Block) for branch in _exits(stmt)]
        found = {branch.site: branch for branch in (*around, *skipping) if self.varies(branch.condition)}
        return sorted(found.values(), key=lambda branch: branch.site)

    def _newly_varying(self, body: Body, under_branch: bool) -> Iterator[int]:
        for stmt in body:
            target = target_of(stmt)
            if target is not None and self._differs(stmt, under_branch):
                yield target
            divides = under_branch or any(self.varies(branch.condition) for branch in self._branches(stmt))
            for inner in bodies(stmt):
                yield from self._newly_varying(inner, divides)

    def _branches(self, stmt: Stmt) -> list[If]:
        return [stmt] if isinstance(stmt, If) else _exits(stmt) if isinstance(stmt, Block) else []

    def _differs(self, stmt: Stmt, under_branch: bool) -> bool:
        if isinstance(stmt, Assign):
            return under_branch or self.varies(stmt.value)
        if isinstance(stmt, Load):
            is_private = self._kernel.buffers[stmt.access.buffer].space is Space.LOCAL
            return is_private or stmt.access.strong is not None or self.varies(stmt.access.offset)
        return isinstance(stmt, Update | Havoc) or (isinstance(stmt, Meet) and stmt.mask is not None)


class IndexDependence(Uniformity):
    """Which values are computed from an index when a site is reached. What memory supplies is not."""

    def __init__(self, kernel: Kernel, indices: Set[Geometry], site: int) -> None:
        self._path = enclosing(kernel.body, site)
        super().__init__(kernel, indices)

    def _branches(self, stmt: Stmt) -> list[If]:
        """A guard around the site only selects the threads that come."""
        return [] if any(stmt is each for each in self._path) else super()._branches(stmt)

    def _differs(self, stmt: Stmt, under_branch: bool) -> bool:
        if isinstance(stmt, Load):
            buffer = stmt.access.buffer
            stores = (each for each in statements(self._kernel.body) if isinstance(each, Store))
            return self._kernel.buffers[buffer].space is Space.LOCAL and any(
                self.varies(each.value) for each in stores if each.access.buffer == buffer
            )
        if isinstance(stmt, Meet):
            return self.varies(stmt.offer)
        return isinstance(stmt, Assign) and super()._differs(stmt, under_branch)


def keeps_warps_whole(condition: Expr, launch: Launch) -> bool:
    """Whether a condition on the thread's index alone is the same across each warp, as `t < 32` is."""
    if any(isinstance(part, Var | Param) for part in subexpressions(condition)):
        return False

    def holds(rank: int) -> bool:
        thread = Thread(0, rank)
        return bool(
            evaluate(
                condition, lambda leaf: 0 if isinstance(leaf, Var) else launch_value(leaf, launch, thread)
            )
        )

    ranks = range(max(prod(launch.block), WARP_SIZE))
    return all(holds(rank) == holds(rank - 1) for rank in ranks if rank % WARP_SIZE)


def _exits(block: Block) -> list[If]:
    """The branches that lead out of a block early."""
    leave = Exit(block.label)
    return [
        stmt
        for stmt in statements(block.body)
        if isinstance(stmt, If)
        and any(isinstance(each, Exit) and each == leave for each in statements((stmt,)))
    ]
