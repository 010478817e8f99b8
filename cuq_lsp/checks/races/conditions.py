"""The launch or input that a conditional race needs."""

from collections.abc import Mapping

from cuq_lsp.assume.axes import axes_read
from cuq_lsp.assume.subject import Subject
from cuq_lsp.checks.races.decide import Question
from cuq_lsp.checks.races.finder import Counterexample, ViolationFinder
from cuq_lsp.kernel.expr import Special
from cuq_lsp.kernel.stmt import Load, Loop, Meet, Store, Update
from cuq_lsp.kernel.walk import statements
from cuq_lsp.search.outcome import Condition, Found, Hint, Need, Outcome


def condition_of(finder: ViolationFinder, counterexample: Counterexample) -> Condition | None:
    """The search takes an inferred size for a declared one, so it is asked again about smaller blocks."""
    subject, guessed = finder.subject, finder.subject.preconditions.guessed
    if not counterexample.found.condition and _is_one_store_by_identical_threads(subject, counterexample):
        return Condition(Need.SAME_VALUE)
    if counterexample.found.condition or not guessed:
        return counterexample.found.condition
    outcome = quick_search_with(finder, guessed, (counterexample.hint,))
    condition = outcome.condition if isinstance(outcome, Found) else None
    return condition if condition and condition.need is Need.LAUNCH else None


def _is_one_store_by_identical_threads(subject: Subject, counterexample: Counterexample) -> bool:
    """Threads that cannot tell themselves apart store one value, even where it is not modelled."""
    body, witness = subject.lowered.kernel.body, counterexample.found.witness
    if (
        axes_read(subject.general.kernel.body)
        or len({witness.events[at].site for at in witness.culprits}) > 1
    ):
        return False
    written = {stmt.access.buffer for stmt in statements(body) if isinstance(stmt, Store)}
    return not any(
        isinstance(stmt, Update | Meet | Loop) or (isinstance(stmt, Load) and stmt.access.buffer in written)
        for stmt in statements(body)
    )


def quick_search_with(
    finder: ViolationFinder, at_most: Mapping[Special, int], hints: tuple[Hint, ...] = ()
) -> Outcome:
    kernel = finder.subject.loosened(at_most, finder.budget).kernel
    return finder.decider.quick_search(Question(kernel), finder.budget, hints)
