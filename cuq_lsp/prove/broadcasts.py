"""Finds the values that one thread announces to its block through shared memory."""

from collections.abc import Callable, Iterator, Sequence

from cuq_lsp.kernel import stmt as s
from cuq_lsp.kernel.evaluate import evaluate
from cuq_lsp.kernel.expr import Const, Geometry, Op
from cuq_lsp.prove.generator import Description
from cuq_lsp.prove.knowledge import ghost_key
from cuq_lsp.prove.refutation import Refutation
from cuq_lsp.prove.steadiness import steadiness_goals
from cuq_lsp.prove.views import BLOCK_ARRIVALS, Broadcast, SteadyLoad, View
from cuq_lsp.prove.workbench import Workbench


def broadcasts(bench: Workbench, view_with: Callable[[SteadyLoad], View]) -> Iterator[SteadyLoad]:
    for load in bench.relevance.loads_of_shared_cells():
        counting = view_with(SteadyLoad(load, Broadcast(0, 0, 0, 0)))  # any one makes a view count arrivals
        if guess := _guess(bench, load, bench.describe(counting).steps):
            view = view_with(SteadyLoad(load, guess))
            goals = steadiness_goals(bench.pairs, view, bench.describe(view).steps)
            if all(isinstance(bench.solver.refute(goal), Refutation) for goal in goals):
                yield SteadyLoad(load, guess)


def _guess(bench: Workbench, load: s.Load, steps: Sequence[Description]) -> Broadcast | None:
    """The writer that a guard names, and the last barrier before the load with a known number."""
    writer, guess, cell = None, None, load.access.offset
    for step in steps:
        match step.statement:
            case s.Store(access=access) if (access.buffer, access.offset) == (load.access.buffer, cell):
                writer = _named_thread(bench, step)
            case s.Meet(gate, None) if writer is not None and isinstance(cell, Const):
                turn = step.earlier[ghost_key(BLOCK_ARRIVALS)]
                if not bench.formulas.unknowns(turn):
                    guess = Broadcast(
                        cell.value, writer, gate, evaluate(bench.formulas.expression(turn), lambda _: 0)
                    )
            case s.Load(site) if site == load.site:
                return guess
    return None


def _named_thread(bench: Workbench, step: Description) -> int:
    index = bench.pairs.axes(Geometry.THREAD_IDX)[0]
    values = (
        fact.operands[1].head for fact in step.later.facts if fact.head is Op.EQ and fact.operands[0] is index
    )
    return next((value for value in values if isinstance(value, int)), 0)
