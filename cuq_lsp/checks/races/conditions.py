"""The launch or input that a conditional violation needs, and the assumptions that would rule it out."""

from collections.abc import Iterator, Mapping

from cuq_lsp.assume.axes import axes_read
from cuq_lsp.assume.condition_text import condition_text
from cuq_lsp.assume.preconditions import extent_text
from cuq_lsp.assume.subject import Subject
from cuq_lsp.checks.common.comment_fixes import declare_launch, require
from cuq_lsp.checks.races.decide import Question
from cuq_lsp.checks.races.finder import Counterexample, ViolationFinder
from cuq_lsp.kernel.expr import Special
from cuq_lsp.kernel.simplify import simplify
from cuq_lsp.kernel.stmt import Load, Loop, Meet, Store, Update
from cuq_lsp.kernel.walk import statements
from cuq_lsp.report.findings import Fix
from cuq_lsp.search.outcome import Condition, Found, Hint, Need, Outcome


def condition_of(finder: ViolationFinder, counterexample: Counterexample) -> Condition | None:
    """The search takes an inferred size for a declared one, so it is asked again about smaller blocks."""
    subject = finder.subject
    guessed = {
        axis: size.value for axis, size in subject.facts.sizes.items() if size.inferred and size.value > 1
    }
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


def in_words(condition: Condition, subject: Subject, counterexample: Counterexample) -> str:
    lowered, launch = subject.lowered, counterexample.found.witness.launch
    if condition.need is Need.SAME_VALUE:
        return "Both write the same value."
    if condition.need is Need.CONTENTS:
        which = (
            "a buffer" if condition.buffer is None else f"`{lowered.buffer_origins[condition.buffer].name}`"
        )
        return f"This needs particular contents of {which}, such as a repeated index."
    if condition.holds is not None:
        needs = f"`{condition_text(condition.holds, lowered)}`"
    elif condition.need is Need.LAUNCH:
        needs = f"a launch such as grid = {extent_text(launch.grid)}, block = {extent_text(launch.block)}"
    else:
        needs = "particular arguments"
    return f"This needs {needs}{', and none is declared' if condition.need is Need.LAUNCH else ''}."


def assumption_fixes(condition: Condition, subject: Subject) -> Iterator[Fix]:
    shapes = {"block": condition.block, "grid": condition.grid}
    if launch := ", ".join(f"{name} = {extent_text(extent)}" for name, extent in shapes.items() if extent):
        yield declare_launch(subject, launch)
    if condition.requires is not None:
        yield require(subject, condition_text(condition.requires, subject.lowered))


def quick_search_with(
    finder: ViolationFinder, at_most: Mapping[Special, int], hints: tuple[Hint, ...] = ()
) -> Outcome:
    subject = finder.subject
    kernel = simplify(subject.facts.loosened(at_most).imposed_on(subject.general), finder.budget).kernel
    return finder.decider.quick_search(Question(kernel), finder.budget, hints)
