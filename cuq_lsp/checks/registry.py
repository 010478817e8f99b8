"""The checks that run on every kernel."""

from collections.abc import Collection

from cuq_lsp.checks.bounds.check import BoundsCheck
from cuq_lsp.checks.check import Check
from cuq_lsp.checks.init.check import InitCheck
from cuq_lsp.checks.progress.check import ProgressCheck
from cuq_lsp.checks.races.check import RaceCheck
from cuq_lsp.report.findings import CheckName

# In the order in which they run. Unless one finds a violation, the kernel has the verdict of the first.
CHECKS: tuple[type[Check], ...] = (RaceCheck, BoundsCheck, InitCheck, ProgressCheck)


def enabled(names: Collection[CheckName]) -> tuple[type[Check], ...]:
    return tuple(check for check in CHECKS if check.name in names)
