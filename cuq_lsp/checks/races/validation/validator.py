"""Checks a candidate fix before it is offered: it must remove the fault and make no kernel worse."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

from cuq_lsp.base.budget import Budget, KernelBudget, OutOfMemory, OutOfTime
from cuq_lsp.base.spans import are_disjoint
from cuq_lsp.checks.races.finder import Counterexample, Exclusions, ViolationFinder
from cuq_lsp.checks.races.validation.affected import AffectedKernels
from cuq_lsp.checks.races.validation.edited_crate import EditedCrate
from cuq_lsp.checks.races.validation.regression import Comparison
from cuq_lsp.lower import CannotLower
from cuq_lsp.repair.cause import Cause
from cuq_lsp.repair.selection import merged, preferred
from cuq_lsp.report.findings import Code, Diagnostic, Fix
from cuq_lsp.rust import CompileError, KernelSource, ToolMissing

_log = logging.getLogger(__name__)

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

    def with_combined_fixes(self, diagnostics: list[Diagnostic], allowed: Exclusions) -> list[Diagnostic]:
        """Marks the preferred fixes if the kernel, and every other, is also no worse with all of them."""
        fixes = preferred(diagnostics)
        together = merged(fixes)
        if len({fix.edits for fix in fixes}) < 2 or not are_disjoint(together.edits):
            return diagnostics
        self._follow_ups_left = 0
        if not self._validated(together, None, allowed):
            return diagnostics
        return [
            replace(each, fixes=tuple(replace(fix, combines=fix.preferred) for fix in each.fixes))
            for each in diagnostics
        ]

    def _validated(
        self, fix: Fix, fault: Counterexample | Cause | None, allowed: Exclusions
    ) -> ValidFix | None:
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
                is_preferred = fix.preferred and not self._affected.may_reach_disabled(fix.edits)
                shared = self._affected.shared_edits(crate)
                return ValidFix(replace(fix, preferred=is_preferred, shared=shared), not left)
        return None

    def _completed(self, fix: Fix, crate: EditedCrate, new: list[Cause]) -> Iterator[Fix]:
        """A fix that brings a hazard, such as a barrier that would be copied, comes with the fix of that."""
        if all(cause.code is Code.COMPILER_HAZARD for cause in new):
            for follow_up in new[0].candidates():
                if not self._follow_ups_left:
                    return
                if all(crate.after.is_editable(edit.span.file) for edit in follow_up.edits):
                    self._follow_ups_left -= 1
                    yield replace(fix, edits=crate.followed_by(follow_up.edits))

    def _harms_no_other(self, crate: EditedCrate) -> bool:
        try:
            with self._original.budget.off_the_clock() as set_up:
                return all(
                    self._is_no_worse(*each, set_up) for each in self._affected.reached_by(crate, set_up)
                )
        except (*_CANNOT_CHECK, OutOfTime, OutOfMemory):
            return False
        except Exception:  # a fault that another kernel sets off must not cost this one its verdict
            _log.exception("checking a fix against another kernel failed")
            return False

    def _is_no_worse(self, crate: EditedCrate, source: KernelSource, set_up: Budget) -> bool:
        """Each of the others has limits of its own, as it has when it is checked for itself."""
        limits = self._original.budget
        with set_up.off_the_clock():  # whose end gives the supervisor the limits of `set_up` again
            budget = KernelBudget(
                limits.seconds, limits.cancelled, megabytes=limits.megabytes, announce=limits.announce
            )
            before = crate.finder_before(source, self._original.decider, budget)
            return Comparison(before, crate.finder_like(before)).is_no_worse()
