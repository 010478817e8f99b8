"""Words what a conditional violation needs, and gives the assumptions that would rule it out."""

from collections.abc import Iterator

from cuq_lsp.assume.condition_text import condition_text
from cuq_lsp.assume.preconditions import extent_text
from cuq_lsp.assume.subject import Subject
from cuq_lsp.checks.common.comment_fixes import declare_launch, require
from cuq_lsp.kernel.program import Launch
from cuq_lsp.report.findings import Fix
from cuq_lsp.search.outcome import Condition, Need


def in_words(condition: Condition, subject: Subject, launch: Launch) -> str:
    lowered = subject.lowered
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
