"""The checks that run on every kernel."""

from cuq_lsp.checks.check import Check
from cuq_lsp.checks.races.check import RaceCheck

# In the order in which they run. Unless one finds a violation, the kernel has the verdict of the first.
CHECKS: tuple[type[Check], ...] = (RaceCheck,)
