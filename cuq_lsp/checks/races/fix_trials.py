"""Tries candidate fixes for a race, a divergence or a hazard, with follow-ups for the hazards they bring."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

from cuq_lsp.base.spans import are_disjoint
from cuq_lsp.checks.common.validation.validator import CANNOT_CHECK, MOST_TRIES, FixValidator, Trial
from cuq_lsp.checks.races.finder import Counterexample, Exclusions, ViolationFinder
from cuq_lsp.checks.races.regression import Comparison
from cuq_lsp.repair.cause import Cause
from cuq_lsp.repair.selection import merged, preferred
from cuq_lsp.report.findings import Code, Diagnostic, Fix

_Fault = Counterexample | Cause

_MOST_FOLLOW_UPS = 4  # tries at undoing the compiler hazards that one candidate brings


@dataclass(frozen=True)
class ValidFix:
    fix: Fix
    is_complete: bool  # no violation at all is left


class FixTrials:
    """For the faults of one kernel."""

    def __init__(self, original: ViolationFinder, validator: FixValidator) -> None:
        self._original = original
        self._validator = validator
        self._follow_ups_left = 0

    def first_valid(self, fixes: Iterable[Fix], fault: _Fault, allowed: Exclusions) -> ValidFix | None:
        for fix in islice(fixes, MOST_TRIES):
            self._follow_ups_left = _MOST_FOLLOW_UPS
            if valid := self._validated(fix, fault, allowed):
                return valid
        return None

    def if_harmless(self, fix: Fix) -> ValidFix | None:
        """For a condition that is proved to cure its race. Fewer launches can bring no other."""
        trial = self._validator.trial(fix)
        harmless = trial and self._validator.if_harmless(trial)
        return ValidFix(harmless, is_complete=False) if harmless else None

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

    def _validated(self, fix: Fix, fault: _Fault | None, allowed: Exclusions) -> ValidFix | None:
        with suppress(*CANNOT_CHECK):
            if trial := self._validator.trial(fix):
                return self._judged(trial, fault, allowed)
        return None

    def _judged(self, trial: Trial, fault: _Fault | None, allowed: Exclusions) -> ValidFix | None:
        comparison = Comparison(self._original, ViolationFinder.of(trial.after))
        left = comparison.violations_left(allowed, fault if isinstance(fault, Counterexample) else None)
        if left is None or (isinstance(fault, Cause) and comparison.still_has(fault)):
            return None
        if new := comparison.new_causes():
            completed = (self._validated(each, fault, allowed) for each in self._completed(trial, new))
            return next(filter(None, completed), None)
        harmless = self._validator.if_harmless(trial)
        return ValidFix(harmless, not left) if harmless else None

    def _completed(self, trial: Trial, new: list[Cause]) -> Iterator[Fix]:
        """A fix that brings a hazard, such as a barrier that would be copied, comes with the fix of that."""
        if all(cause.code is Code.COMPILER_HAZARD for cause in new):
            for follow_up in new[0].candidates():
                if not self._follow_ups_left:
                    return
                if all(trial.crate.after.is_editable(edit.span.file) for edit in follow_up.edits):
                    self._follow_ups_left -= 1
                    yield replace(trial.fix, edits=trial.crate.followed_by(follow_up.edits))
