"""The goals that make two loads of one address give one value. Mirrors `coq/Proof/Obligations.v`."""

from collections.abc import Iterator, Sequence

from cuq_lsp.arith.terms import Term
from cuq_lsp.kernel import stmt as s
from cuq_lsp.prove.formulas import negation, substitute
from cuq_lsp.prove.generator import Description, before
from cuq_lsp.prove.knowledge import ghost_key
from cuq_lsp.prove.obligations import Goal, Purpose
from cuq_lsp.prove.pairs import Pairs
from cuq_lsp.prove.views import BLOCK_ARRIVALS, WROTE_SHARED, Broadcast, SteadyLoad, View, beforehand


def steadiness_goals(pairs: Pairs, view: View, steps: Sequence[Description]) -> Iterator[Goal]:
    for steady in view.stable:
        for step in steps:
            if demand := _demand(pairs, steady, step.statement):
                claim = substitute(demand, lambda index: step.earlier.get(index // 2))  # noqa: B023 (used at once)
                supposed = (negation(claim),) if claim else ()
                yield Goal(Purpose.STEADY, supposed, step.later.facts[::-1], pairs.one_thread, (step,))


def _demand(pairs: Pairs, steady: SteadyLoad, statement: s.Stmt | None) -> Term | None:
    """What must hold before the statement acts."""
    writes = (
        isinstance(statement, s.Store | s.Update) and statement.access.buffer == steady.load.access.buffer
    )
    if steady.broadcast is None:
        return pairs.formulas.false if writes else None
    return _broadcast_demand(pairs, steady.load, steady.broadcast, statement)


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
