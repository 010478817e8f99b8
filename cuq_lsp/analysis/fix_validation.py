"""Checks a candidate fix before it is offered: it must remove the fault and make no kernel worse."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

from cuq_lsp.analysis.affected import AffectedKernels
from cuq_lsp.analysis.edited_crate import EditedCrate
from cuq_lsp.analysis.finder import Counterexample, Exclusions, ViolationFinder
from cuq_lsp.analysis.regression import Comparison
from cuq_lsp.base.budget import OutOfMemory, OutOfTime
from cuq_lsp.lower import CannotLower
from cuq_lsp.repair.cause import Cause
from cuq_lsp.report.findings import Code, Fix
from cuq_lsp.rust import CompileError, ToolMissing

_MOST_TRIES = 6
_MOST_FOLLOW_UPS = 4  # tries at undoing the compiler hazards that one candidate brings
_CANNOT_CHECK = (CompileError, CannotLower, ToolMissing, OSError)


@dataclass(frozen=True)
class ValidFix:
    fix: Fix
    is_complete: bool  # no violation at all is left


class FixValidator:
    """For the faults of one kernel."""

    def __init__(self, original: ViolationFinder) -> None:
        self._original = original
        self._affected = AffectedKernels(original.subject)
        self._follow_ups_left = 0

    @property
    def depends_on_other_kernels(self) -> bool:
        """Whether a change to another kernel could change which fixes are valid."""
        return self._affected.were_consulted

    def first_valid(
        self, fixes: Iterable[Fix], fault: Counterexample | Cause, allowed: Exclusions
    ) -> ValidFix | None:
        for fix in islice(fixes, _MOST_TRIES):
            self._follow_ups_left = _MOST_FOLLOW_UPS
            if valid := self._validated(fix, fault, allowed):
                return valid
        return None

    def _validated(self, fix: Fix, fault: Counterexample | Cause, allowed: Exclusions) -> ValidFix | None:
        original = self._original
        with suppress(*_CANNOT_CHECK):
            crate = EditedCrate(original.subject.compiled, fix.edits, original.budget)
            comparison = Comparison(original, crate.finder_like(original))
            left = comparison.violations_left(allowed, fault if isinstance(fault, Counterexample) else None)
            if left is None or (isinstance(fault, Cause) and comparison.still_has(fault)):
                return None
            if new := comparison.new_causes():
                completed = (
                    self._validated(each, fault, allowed) for each in self._completed(fix, crate, new)
                )
                return next(filter(None, completed), None)
            if self._harms_no_other(crate):
                return ValidFix(replace(fix, shared=self._affected.shared_edits(fix.edits)), not left)
        return None

    def _completed(self, fix: Fix, crate: EditedCrate, new: list[Cause]) -> Iterator[Fix]:
        """A barrier that the optimiser would copy is offered together with the edit that prevents it."""
        if all(cause.code is Code.COMPILER_HAZARD and not cause.spoils_proof for cause in new):
            for follow_up in new[0].candidates():
                if not self._follow_ups_left:
                    return
                if all(crate.after.is_editable(edit.span.file) for edit in follow_up.edits):
                    self._follow_ups_left -= 1
                    yield replace(fix, edits=crate.followed_by(follow_up.edits))

    def _harms_no_other(self, crate: EditedCrate) -> bool:
        """Each of the others has a time limit of its own, as it has when it is checked for itself."""
        budget = self._original.budget
        with suppress(OutOfTime, OutOfMemory), budget.off_the_clock() as set_up:
            for edited, source in self._affected.reached_by(crate, set_up):
                own = type(budget)(budget.seconds, budget.cancelled, megabytes=budget.megabytes)
                before = edited.finder_before(source, self._original.decider, own)
                if not Comparison(before, edited.finder_like(before)).is_no_worse():
                    return False
            return True
        return False
