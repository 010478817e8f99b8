"""Compares one kernel before and after an edit: its violations, its compiler hazards and its verdict."""

from dataclasses import dataclass
from functools import cached_property

from cuq_lsp.checks.races.decide import Bounded, Safe
from cuq_lsp.checks.races.finder import Counterexample, Exclusions, LocatedFault, ViolationFinder
from cuq_lsp.kernel.walk import unsupported
from cuq_lsp.repair.cause import Cause
from cuq_lsp.search.example import admitted_launch
from cuq_lsp.search.outcome import Inconclusive

_MOST_OTHER_VIOLATIONS = 8


@dataclass(frozen=True)
class Comparison:
    before: ViolationFinder
    after: ViolationFinder

    def is_no_worse(self) -> bool:
        """For an edit that was made for another kernel or check."""
        old, new = self.before.subject, self.after.subject
        if self.new_causes():
            return False
        return old.lowered.kernel == new.lowered.kernel or self.violations_left(Exclusions()) is not None

    def violations_left(self, allowed: Exclusions, fault: Counterexample | None = None) -> int | None:
        """None if `fault` is among them, if one of them is new, or if less is known of the kernel now."""
        skip = allowed
        for count in range(_MOST_OTHER_VIOLATIONS):
            left = self.after.locate(skip, fault)
            if not isinstance(left, LocatedFault):
                return count if self._is_as_well_known(left, allowed) else None
            if (fault and left.places == fault.places) or not self.before.has(left):
                return None
            skip = skip.with_pair(left)
        return None

    def new_causes(self) -> list[Cause]:
        """The invalid orderings and compiler hazards that the edit brings."""
        known = {_identity(self.before, cause) for cause in self.before.static_causes}
        return [cause for key, cause in self._causes_after.items() if key not in known]

    def still_has(self, cause: Cause) -> bool:
        """A line may have several such faults, of which the edit need remove only one."""
        key = _identity(self.before, cause)
        was, now = (
            sum(_identity(finder, each) == key for each in finder.static_causes)
            for finder in (self.before, self.after)
        )
        return now >= was

    @cached_property
    def _causes_after(self) -> dict[object, Cause]:
        return {_identity(self.after, cause): cause for cause in self.after.static_causes}

    def _is_as_well_known(self, now: Safe | Bounded | Inconclusive, allowed: Exclusions) -> bool:
        if isinstance(now, Inconclusive):
            is_as_open = not now.reason and 0 < _gaps(self.after) <= _gaps(self.before)
            kernel = self.after.subject.lowered.kernel
            return is_as_open and not isinstance(admitted_launch(kernel, self.after.budget), Inconclusive)
        was = self.before.locate(allowed)
        if not isinstance(was, Safe) or self.before.remaining_doubt():
            return True
        is_as_proved = isinstance(now, Safe) and (now.certificate is not None or was.certificate is None)
        return is_as_proved and not self.after.remaining_doubt()


def _identity(finder: ViolationFinder, cause: Cause) -> object:
    return cause.code, cause.link, cause.span.file, finder.line_before(cause.span)


def _gaps(finder: ViolationFinder) -> int:
    return len(unsupported(finder.subject.lowered.kernel.body))
