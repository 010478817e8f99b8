"""Finds the values that one thread announces to its block through shared memory."""

from collections.abc import Callable, Iterator, Sequence
from itertools import takewhile

from cuq_lsp.kernel import stmt as s
from cuq_lsp.kernel.evaluate import evaluate
from cuq_lsp.kernel.expr import Const, Geometry
from cuq_lsp.kernel.program import MAX_BLOCK_THREADS
from cuq_lsp.prove.arith.terms import Term
from cuq_lsp.prove.phases.context import ProofContext
from cuq_lsp.prove.phases.generator import Description
from cuq_lsp.prove.phases.symbolic_state import ghost_key, term_of
from cuq_lsp.prove.phases.uniform_loads import uniformity_goals
from cuq_lsp.prove.phases.views import BLOCK_ARRIVALS, Broadcast, UniformLoad, View


def broadcasts(context: ProofContext, view_with: Callable[[UniformLoad], View]) -> Iterator[UniformLoad]:
    for load in context.relevance.loads_of_shared_cells():
        counting = view_with(UniformLoad(load, Broadcast(0, 0, 0, 0)))  # any one makes a view count arrivals
        if guess := _guess(context, load, context.describe(counting).steps):
            view = view_with(UniformLoad(load, guess))
            goals = uniformity_goals(context.pairs, view, context.describe(view).steps)
            if all(map(context.solver.is_refuted, goals)):
                yield UniformLoad(load, guess)


def _guess(context: ProofContext, load: s.Load, steps: Sequence[Description]) -> Broadcast | None:
    """The last thread to write the cell, and the last barrier before the load with a known number."""
    assert isinstance(load.access.offset, Const)
    writer, guess, cell = None, None, load.access.offset.value
    for step in takewhile(lambda step: step.statement is not load, steps):
        match step.statement:
            case s.Store(access=access) if access.buffer == load.access.buffer:
                offset = term_of(step.earlier, context.formulas.of(access.offset))
                writer = (
                    next(_threads(context, [offset.eq(cell), *step.later.facts]), writer)
                    if offset
                    else writer
                )
            case s.Meet(gate, None) if writer is not None:
                turn = step.earlier[ghost_key(BLOCK_ARRIVALS)]
                if not turn.unknowns:
                    guess = Broadcast(cell, writer, gate, _in_thread(context, turn, 0))
    return guess


def _threads(context: ProofContext, conditions: Sequence[Term]) -> Iterator[int]:
    """The x indices that meet those conditions which depend on nothing else."""
    index = context.pairs.axes(Geometry.THREAD_IDX)[:1]
    decided = [each for each in conditions if each.unknowns.issubset(index)]
    return (x for x in range(MAX_BLOCK_THREADS) if all(_in_thread(context, each, x) for each in decided))


def _in_thread(context: ProofContext, term: Term, x: int) -> int:
    return evaluate(context.formulas.expression(term), lambda _: x)
