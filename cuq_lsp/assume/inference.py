"""Fills in what neither comments nor the crate say about a launch."""

from cuq_lsp.assume.bounds import block_bounds
from cuq_lsp.assume.facts import BLOCK, GRID, Facts, Size
from cuq_lsp.assume.flags import unstated_flags
from cuq_lsp.assume.stated import starting_value
from cuq_lsp.kernel.expr import Special
from cuq_lsp.kernel.origin import Lowered
from cuq_lsp.report.findings import Assumption

UNREAD = "inferred from the indices that the kernel reads"


def pin_unread_axes(facts: Facts, read: set[Special], *, any_index: bool) -> None:
    """Without `any_index` the x axes stay open: a kernel that reads no index gets any 1-D launch."""
    for axis in BLOCK + GRID:
        if axis not in read and facts.is_open(axis) and (axis.axis > 0 or any_index):
            facts.pin(axis, Size(1, UNREAD, inferred=True))


def pin_bounded_axes(facts: Facts, lowered: Lowered) -> None:
    wanted = [axis.axis for axis in BLOCK if facts.is_open(axis)]
    if not wanted:
        return
    known = {axis.axis: facts.sizes[axis].value for axis in BLOCK if axis in facts.sizes}
    for axis, bound in block_bounds(lowered.kernel.body, known, wanted).items():
        if not facts.allows(BLOCK[axis], bound.extent):
            continue
        cause = "a literal stride" if bound.is_stride else "an array's size"
        frames = lowered.origins[bound.site].frames
        reason = f"inferred: the most that {cause} allows"
        facts.pin(BLOCK[axis], Size(bound.extent, reason, frames[-1] if frames else None, inferred=True))


def start_flags(facts: Facts, lowered: Lowered) -> None:
    for cell in unstated_flags(facts.imposed_on(lowered).kernel):
        reason = "inferred: a lock, flag or counter with no stated value"
        facts.require([cell], Assumption(starting_value(lowered, cell), reason))
