"""Checks a candidate fix before it is offered: it must cure its finding and make no kernel worse."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import islice

from cuq_lsp.base.budget import Budget, KernelBudget, OutOfMemory, OutOfTime
from cuq_lsp.checks.check import Check, CheckContext
from cuq_lsp.checks.common.validation.affected import AffectedKernels
from cuq_lsp.checks.common.validation.edited_crate import EditedCrate
from cuq_lsp.checks.common.validation.version import Version
from cuq_lsp.kernel.walk import unsupported
from cuq_lsp.lower import CannotLower
from cuq_lsp.report.findings import Fix
from cuq_lsp.rust import CompileError, KernelSource, ToolMissing

_log = logging.getLogger(__name__)

MOST_TRIES = 6
CANNOT_CHECK = (CompileError, CannotLower, ToolMissing, OSError)


@dataclass(frozen=True)
class Trial:
    """A fix that compiles, and the kernel that it gives."""

    fix: Fix
    crate: EditedCrate
    after: Version


class FixValidator:
    """For the findings of one check in one kernel."""

    def __init__(self, context: CheckContext) -> None:
        self._context = context
        self._before = context.version
        self._affected = AffectedKernels(context.subject)
        self._siblings = [check for check in context.enabled if check is not context.check]

    def first_valid(self, fixes: Iterable[Fix], cures: Callable[[Version], bool]) -> Fix | None:
        """`cures` says whether the finding is gone from the kernel that a fix gives."""
        own = self._context.check
        for trial in filter(None, map(self.trial, islice(fixes, MOST_TRIES))):
            is_better = cures(trial.after) and own.is_no_worse(self._before, trial.after)
            if is_better and (fix := self.if_harmless(trial)):
                return fix
        return None

    def trial(self, fix: Fix) -> Trial | None:
        before = self._before
        with suppress(*CANNOT_CHECK):
            crate = EditedCrate(before.subject.compiled, fix.edits, before.budget)
            after = crate.version_after(before)
            if len(after.subject.preconditions.complaints) <= len(before.subject.preconditions.complaints):
                return Trial(fix, crate, after)
        return None

    def if_harmless(self, trial: Trial) -> Fix | None:
        """To the kernel's other checks, and to every check of the other kernels that it reaches."""
        with self._before.budget.off_the_clock() as set_up:
            is_harmless = all(
                self._spares_check(check, trial.after, set_up) for check in list(self._siblings)
            ) and self._spares_other_kernels(trial.crate, set_up)
        self._context.builder.is_repeatable &= not self._affected.were_consulted
        if not is_harmless:
            return None
        is_preferred = trial.fix.preferred and not self._affected.may_reach_disabled(trial.fix.edits)
        return replace(trial.fix, preferred=is_preferred, shared=self._affected.shared_edits(trial.crate))

    def _spares_check(self, check: type[Check], after: Version, set_up: Budget) -> bool:
        """One that fails on the kernel as it is knows nothing of it, so it cannot get worse."""
        with self._apart(set_up) as budget:
            return check.is_no_worse(replace(self._before, budget=budget), replace(after, budget=budget))
        self._context.builder.is_repeatable = False
        with self._apart(set_up) as budget:
            list(check.quick_findings(replace(self._before, budget=budget)))
            return False
        self._siblings.remove(check)
        return True

    def _spares_other_kernels(self, crate: EditedCrate, set_up: Budget) -> bool:
        with _failures_contained():
            return all(
                self._spares_kernel(*each, set_up) for each in self._affected.reached_by(crate, set_up)
            )
        return False

    def _spares_kernel(self, crate: EditedCrate, source: KernelSource, set_up: Budget) -> bool:
        """One that cannot be checked in full may be worse."""
        with self._apart(set_up) as budget:
            before = crate.version_before(source, self._before.cache, budget)
            after = crate.version_after(before)
            old, new = before.subject, after.subject
            if unsupported(new.lowered.kernel.body) or old.launch != new.launch:
                return False
            if len(new.preconditions.complaints) > len(old.preconditions.complaints):
                return False
            return all(check.is_no_worse(before, after) for check in self._context.enabled)
        return False

    @contextmanager
    def _apart(self, set_up: Budget) -> Iterator[KernelBudget]:
        """Another check or kernel has limits of its own, and its failure only ends the block."""
        limits = self._before.budget
        # The end of `off_the_clock` gives the supervisor the limits of `set_up` again.
        with set_up.off_the_clock(), _failures_contained():
            yield KernelBudget(
                limits.seconds, limits.cancelled, megabytes=limits.megabytes, announce=limits.announce
            )


@contextmanager
def _failures_contained() -> Iterator[None]:
    """What another check or kernel sets off must not cost this one its verdict."""
    try:
        yield
    except (*CANNOT_CHECK, OutOfTime, OutOfMemory):
        pass
    except Exception:
        _log.exception("checking a fix against another check or kernel failed")
