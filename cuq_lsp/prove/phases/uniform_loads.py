"""Goals that show that all loads of one address give one value. Mirrors `coq/Proof/Obligations.v`."""

from collections.abc import Iterator, Sequence

from cuq_lsp.kernel import stmt as s
from cuq_lsp.prove.arith.terms import Term
from cuq_lsp.prove.phases.formulas import negation, substitute
from cuq_lsp.prove.phases.generator import Description, before
from cuq_lsp.prove.phases.obligations import Goal, Purpose
from cuq_lsp.prove.phases.pairs import Pairs
from cuq_lsp.prove.phases.symbolic_state import ghost_key
from cuq_lsp.prove.phases.views import BLOCK_ARRIVALS, WROTE_SHARED, Broadcast, UniformLoad, View, beforehand


def uniformity_goals(pairs: Pairs, view: View, steps: Sequence[Description]) -> Iterator[Goal]:
    for uniform in view.uniform_loads:
        for step in steps:
            if demand := _demand(pairs, uniform, step.statement):
                claim = substitute(demand, lambda index: step.earlier.get(index // 2))  # noqa: B023 (used at once)
                supposed = (negation(claim),) if claim else ()
                yield Goal(Purpose.UNIFORM_LOAD, supposed, step.later.facts[::-1], pairs.one_thread, (step,))


def _demand(pairs: Pairs, uniform: UniformLoad, statement: s.Stmt | None) -> Term | None:
    """What must hold before the statement acts."""
    writes = (
        isinstance(statement, s.Store | s.Update) and statement.access.buffer == uniform.load.access.buffer
    )
    if uniform.broadcast is None:
        return pairs.formulas.false if writes else None
    return _broadcast_demand(pairs, uniform.load, uniform.broadcast, statement)


def _broadcast_demand(pairs: Pairs, load: s.Load, how: Broadcast, statement: s.Stmt | None) -> Term | None:
    formulas = pairs.formulas
    arrivals, turn = before(formulas, ghost_key(BLOCK_ARRIVALS)), formulas.make(how.turn)
    announcing = pairs.rank.eq(how.writer) & (arrivals <= turn)
    match statement:
        case s.Store(access=access) | s.Update(access=access) if access.buffer == load.access.buffer:
            first = beforehand(formulas, access.offset)
            return announcing | (
                (first <= how.cell - access.width) | (formulas.make(how.cell + load.access.width) <= first)
            )
        case s.Load(site, _, access) if site == load.site:
            return beforehand(formulas, access.offset).eq(how.cell) & (turn < arrivals)
        case s.Meet(site, None) if site != how.gate:
            return arrivals.ne(turn)
        case s.Return():
            return negation(before(formulas, ghost_key(WROTE_SHARED)) & announcing)
    return None
