"""Divergence analysis: which values and branches differ between the threads of a block. No proof uses it."""

from collections.abc import Set
from math import prod

from cuq_lsp.kernel.dataflow import Arbitrary, Source, inputs
from cuq_lsp.kernel.dependence import Dependences
from cuq_lsp.kernel.evaluate import evaluate, launch_value
from cuq_lsp.kernel.expr import Expr, Geometry, Param, Special, Var
from cuq_lsp.kernel.program import WARP_SIZE, Kernel, Launch, Space, Thread
from cuq_lsp.kernel.stmt import Assign, Block, Body, Exit, If, Load, Meet, Stmt, Store
from cuq_lsp.kernel.walk import bodies, enclosing, statements, subexpressions, target_of


class Uniformity:
    def __init__(self, kernel: Kernel, indices: Set[Geometry] = frozenset([Geometry.THREAD_IDX])) -> None:
        self._kernel = kernel
        self._dependences = Dependences[Source]()
        self._visit(kernel.body, set())
        roots = [Special(index, axis) for index in indices for axis in range(3)]
        self._varying = self._dependences.ahead([Arbitrary(), *roots])

    def varies(self, expr: Expr) -> bool:
        return not self._varying.isdisjoint(inputs(expr))

    def dividers(self, site: int) -> list[If]:
        """The branches that decide, thread by thread, whether or how often a site is reached."""
        path = enclosing(self._kernel.body, site)
        around = [stmt for stmt in path[:-1] if isinstance(stmt, If)]
        skipping = [branch for stmt in path if isinstance(stmt, Block) for branch in _exits(stmt)]
        found = {branch.site: branch for branch in (*around, *skipping) if self.varies(branch.condition)}
        return sorted(found.values(), key=lambda branch: branch.site)

    def _visit(self, body: Body, deciding: set[Source]) -> None:
        """`deciding` is what the branches around the body read."""
        for stmt in body:
            if (target := target_of(stmt)) is not None:
                self._dependences.add(target, self._sources(stmt, deciding))
            for inner in bodies(stmt):
                self._visit(inner, deciding.union(*(inputs(each.condition) for each in self._branches(stmt))))

    def _branches(self, stmt: Stmt) -> list[If]:
        return [stmt] if isinstance(stmt, If) else _exits(stmt) if isinstance(stmt, Block) else []

    def _sources(self, stmt: Stmt, deciding: set[Source]) -> set[Source]:
        """The result varies if one of these does."""
        if isinstance(stmt, Assign):
            return deciding | inputs(stmt.value)
        if isinstance(stmt, Load) and not self._is_private(stmt) and stmt.access.strong is None:
            return inputs(stmt.access.offset)
        return set() if isinstance(stmt, Meet) and stmt.mask is None else {Arbitrary()}

    def _is_private(self, load: Load) -> bool:
        return self._kernel.buffers[load.access.buffer].space is Space.LOCAL


class IndexDependence(Uniformity):
    """Which values are computed from an index when a site is reached. What memory supplies is not."""

    def __init__(self, kernel: Kernel, indices: Set[Geometry], site: int) -> None:
        self._path = enclosing(kernel.body, site)
        super().__init__(kernel, indices)

    def _branches(self, stmt: Stmt) -> list[If]:
        """A guard around the site only selects the threads that come."""
        return [] if any(stmt is each for each in self._path) else super()._branches(stmt)

    def _sources(self, stmt: Stmt, deciding: set[Source]) -> set[Source]:
        if isinstance(stmt, Load) and self._is_private(stmt):
            stores = (each for each in statements(self._kernel.body) if isinstance(each, Store))
            stored = (each.value for each in stores if each.access.buffer == stmt.access.buffer)
            return set().union(*map(inputs, stored))
        if isinstance(stmt, Meet):
            return inputs(stmt.offer)
        return super()._sources(stmt, deciding) if isinstance(stmt, Assign) else set()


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
