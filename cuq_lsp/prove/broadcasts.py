"""Finds the values that one thread announces to its block through shared memory."""

from collections.abc import Callable, Iterator, Sequence
from itertools import takewhile

from cuq_lsp.arith.terms import Term
from cuq_lsp.kernel import stmt as s
from cuq_lsp.kernel.evaluate import evaluate
from cuq_lsp.kernel.expr import Const, Geometry
from cuq_lsp.kernel.program import MAX_BLOCK_THREADS
from cuq_lsp.prove.generator import Description
from cuq_lsp.prove.knowledge import ghost_key, term_of
from cuq_lsp.prove.steadiness import steadiness_goals
from cuq_lsp.prove.views import BLOCK_ARRIVALS, Broadcast, SteadyLoad, View
from cuq_lsp.prove.workbench import Workbench


def broadcasts(bench: Workbench, view_with: Callable[[SteadyLoad], View]) -> Iterator[SteadyLoad]:
    for load in bench.relevance.loads_of_shared_cells():
        counting = view_with(SteadyLoad(load, Broadcast(0, 0, 0, 0)))  # any one makes a view count arrivals
        if guess := _guess(bench, load, bench.describe(counting).steps):
            view = view_with(SteadyLoad(load, guess))
            goals = steadiness_goals(bench.pairs, view, bench.describe(view).steps)
            if all(map(bench.solver.is_refuted, goals)):
                yield SteadyLoad(load, guess)


def _guess(bench: Workbench, load: s.Load, steps: Sequence[Description]) -> Broadcast | None:
    """The last thread to write the cell, and the last barrier before the load with a known number."""
    assert isinstance(load.access.offset, Const)
    writer, guess, cell = None, None, load.access.offset.value
    for step in takewhile(lambda step: step.statement is not load, steps):
        match step.statement:
            case s.Store(access=access) if access.buffer == load.access.buffer:
                offset = term_of(step.earlier, bench.formulas.of(access.offset))
                writer = (
                    next(_threads(bench, [offset.eq(cell), *step.later.facts]), writer) if offset else writer
                )
            case s.Meet(gate, None) if writer is not None:
                turn = step.earlier[ghost_key(BLOCK_ARRIVALS)]
                if not bench.formulas.unknowns(turn):
                    guess = Broadcast(cell, writer, gate, _in_thread(bench, turn, 0))
    return guess


def _threads(bench: Workbench, conditions: Sequence[Term]) -> Iterator[int]:
    """The x indices that meet those conditions which depend on nothing else."""
    index = bench.pairs.axes(Geometry.THREAD_IDX)[:1]
    decided = [each for each in conditions if bench.formulas.unknowns(each).issubset(index)]
    return (x for x in range(MAX_BLOCK_THREADS) if all(_in_thread(bench, each, x) for each in decided))


def _in_thread(bench: Workbench, term: Term, x: int) -> int:
    return evaluate(bench.formulas.expression(term), lambda _: x)
