"""What threads save at each tick: the values that are the same in both, found by guessing and filtering."""

from collections.abc import Callable, Iterator, Mapping

from cuq_lsp.arith.terms import Term
from cuq_lsp.kernel import stmt as s
from cuq_lsp.kernel.expr import Const
from cuq_lsp.kernel.simplify.liveness import Liveness
from cuq_lsp.kernel.walk import rewrite, statements
from cuq_lsp.prove.generator import now
from cuq_lsp.prove.knowledge import register_key
from cuq_lsp.prove.obligations import Purpose
from cuq_lsp.prove.views import View
from cuq_lsp.prove.workbench import Workbench

Snapshots = Mapping[int, tuple[Term, ...]]


def guess_snapshots(bench: Workbench, plain: View, registers: frozenset[int]) -> Snapshots:
    """For every meeting, those of `registers` that are live and that the launch alone does not determine."""
    live, formulas = _live_after_meetings(bench.kernel.body), bench.formulas
    starts = _starting_values(bench, plain)
    guesses: dict[int, tuple[Term, ...]] = {meeting.site: () for meeting in bench.relevance.meetings}
    for step in bench.describe(plain).steps:
        if isinstance(step.statement, s.Meet):
            keys = map(register_key, sorted(registers & live[step.statement.site] - {step.statement.target}))
            varying = [key for key in keys if formulas.variables(step.earlier[key])]
            travelled = [now(formulas, key) - starts[key] for key in varying if key in starts]
            guesses[step.statement.site] = (*(now(formulas, key) for key in varying), *travelled)
    return guesses


def agreeing(
    bench: Workbench, guesses: Snapshots, view_of: Callable[[Snapshots], View], placing: tuple[Term, ...]
) -> View:
    """The view that saves only the guesses on which two threads so placed provably agree."""
    while True:
        view = view_of(guesses)
        failed = set(_disagreements(bench, view, placing))
        if not failed:
            return view
        guesses = {
            site: tuple(term for term in saved if (site, term) not in failed)
            for site, saved in guesses.items()
        }


def _disagreements(bench: Workbench, view: View, placing: tuple[Term, ...]) -> Iterator[tuple[int, Term]]:
    obligations = bench.obligations(view, placing)
    for step in bench.describe(view).steps:
        if not isinstance(step.statement, s.Meet) or not (saved := view.ticks.get(step.statement.site)):
            continue
        claims = obligations.equal_slots(bench.formulas.false, step.later.known, step.later.known)[
            1 : len(saved) + 1
        ]
        for goal in obligations.in_one_phase(Purpose.AGREEMENT, [], step, step):
            verdicts = bench.solver.implied((*goal.phase, *goal.facts), goal.setting, claims)
            yield from (
                (step.statement.site, term) for term, holds in zip(saved, verdicts, strict=True) if not holds
            )


def _starting_values(bench: Workbench, plain: View) -> dict[int, Term]:
    """A counter that starts at a thread's own index has still moved equally far in all threads."""
    formulas, starts = bench.formulas, {}
    for claim in bench.describe(plain).claims:
        for key in plain.hints[claim.loop].changing if claim.loop in plain.hints else ():
            term = claim.where.known[key]
            if not formulas.variables(term) and bench.pairs.second(term) is not term:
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
