"""Finds the registers that are equal in two threads at each barrier, by guessing and filtering."""

from collections.abc import Callable, Iterator, Mapping

from cuq_lsp.kernel import stmt as s
from cuq_lsp.kernel.expr import Const
from cuq_lsp.kernel.liveness import Liveness
from cuq_lsp.kernel.walk import rewrite, statements
from cuq_lsp.prove.arith.terms import Term
from cuq_lsp.prove.phases.context import ProofContext
from cuq_lsp.prove.phases.generator import now
from cuq_lsp.prove.phases.obligations import Purpose
from cuq_lsp.prove.phases.symbolic_state import register_key
from cuq_lsp.prove.phases.views import View

Snapshots = Mapping[int, tuple[Term, ...]]


def guess_snapshots(context: ProofContext, plain: View, registers: frozenset[int]) -> Snapshots:
    """For every meeting, those of `registers` that are live and that the launch alone does not determine."""
    live, formulas = _live_after_meetings(context.kernel.body), context.formulas
    starts = _starting_values(context, plain)
    guesses: dict[int, tuple[Term, ...]] = {meeting.site: () for meeting in context.relevance.meetings}
    for step in context.describe(plain).steps:
        if isinstance(step.statement, s.Meet):
            keys = map(register_key, sorted(registers & live[step.statement.site] - {step.statement.target}))
            varying = [key for key in keys if formulas.variables(step.earlier[key])]
            travelled = [now(formulas, key) - starts[key] for key in varying if key in starts]
            guesses[step.statement.site] = (*(now(formulas, key) for key in varying), *travelled)
    return guesses


def agreeing(
    context: ProofContext, guesses: Snapshots, view_of: Callable[[Snapshots], View], placing: tuple[Term, ...]
) -> View:
    """The view that saves only the guesses on which two threads so placed provably agree."""
    while True:
        view = view_of(guesses)
        failed = set(_disagreements(context, view, placing))
        if not failed:
            return view
        guesses = {
            site: tuple(term for term in saved if (site, term) not in failed)
            for site, saved in guesses.items()
        }


def _disagreements(
    context: ProofContext, view: View, placing: tuple[Term, ...]
) -> Iterator[tuple[int, Term]]:
    obligations = context.obligations(view, placing)
    for step in context.describe(view).steps:
        if not isinstance(step.statement, s.Meet) or not (saved := view.boundaries.get(step.statement.site)):
            continue
        claims = obligations.equal_slots(context.formulas.false, step.later.known, step.later.known)[
            1 : len(saved) + 1
        ]
        for goal in obligations.in_one_phase(Purpose.AGREEMENT, [], step, step):
            verdicts = context.solver.implied((*goal.phase, *goal.facts), goal.setting, claims)
            yield from (
                (step.statement.site, term) for term, holds in zip(saved, verdicts, strict=True) if not holds
            )


def _starting_values(context: ProofContext, plain: View) -> dict[int, Term]:
    """A counter that starts at a thread's own index has still moved equally far in all threads."""
    formulas, starts = context.formulas, {}
    for claim in context.describe(plain).claims:
        for key in plain.hints[claim.loop].changing if claim.loop in plain.hints else ():
            term = claim.where.known[key]
            if not formulas.variables(term) and context.pairs.second(term) is not term:
                starts[key] = term
    return starts


def _live_after_meetings(body: s.Body) -> dict[int, frozenset[int]]:
    """Liveness is recorded where paths merge, so an empty branch marks each place of interest."""
    marks = {
        stmt.site: s.If(stmt.site, Const(0), ()) for stmt in statements(body) if isinstance(stmt, s.Meet)
    }
    liveness = Liveness(
        rewrite(body, lambda stmt: [stmt, marks[stmt.site]] if isinstance(stmt, s.Meet) else [stmt])
    )
    return {site: liveness.at_merge(mark) for site, mark in marks.items()}
