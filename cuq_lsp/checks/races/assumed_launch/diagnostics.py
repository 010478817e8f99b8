"""The `assumed-launch` diagnostic: an inferred launch that may be hiding a bug.

Each fix declares what was just assumed, so the kernel that it gives is the one that was checked.
"""

from collections.abc import Iterator
from math import prod

from cuq_lsp.assume.inference import UNREAD
from cuq_lsp.assume.preconditions import extent_text
from cuq_lsp.assume.subject import Subject
from cuq_lsp.checks.common.comment_fixes import declare_launch
from cuq_lsp.checks.races.conditions import quick_search_with
from cuq_lsp.checks.races.finder import ViolationFinder
from cuq_lsp.kernel.expr import BLOCK, GRID
from cuq_lsp.kernel.program import WARP_SIZE
from cuq_lsp.report.findings import Code, Diagnostic, Related, Severity
from cuq_lsp.search.outcome import Found

_ONLY_ONE = (
    ("grid", GRID, "Race-free only as one block: the kernel never reads a block index."),
    ("block", BLOCK, "Race-free only with one thread in each block: the kernel never reads a thread index."),
)


def assumed_launches(finder: ViolationFinder) -> Iterator[Diagnostic]:
    subject = finder.subject
    sizes = subject.preconditions.sizes
    for name, axes, message in _ONLY_ONE:
        is_inferred = all(axis in sizes and sizes[axis].reason == UNREAD for axis in axes)
        if is_inferred and isinstance(quick_search_with(finder, {axes[0]: 2}), Found):
            fixes = (declare_launch(subject, f"{name} = 1"),)
            yield Diagnostic(
                Code.ASSUMED_LAUNCH, Severity.INFORMATION, message, subject.source.name_span, fixes=fixes
            )
    yield from list(_partial_warp(subject)) or _smaller_block(finder)


def _smaller_block(finder: ViolationFinder) -> Iterator[Diagnostic]:
    """The constant that called for the block may be the bug, if others allow a block that races."""
    subject = finder.subject
    sizes = [subject.preconditions.sizes.get(axis) for axis in BLOCK]
    for axis, size in zip(BLOCK, sizes, strict=True):
        if size and size.rival and isinstance(quick_search_with(finder, {axis: size.rival}), Found):
            block = f"block = {extent_text(each.value if each else None for each in sizes)}"
            yield Diagnostic(
                Code.ASSUMED_LAUNCH,
                Severity.INFORMATION,
                f"Race-free only with the inferred {block}: the kernel's arrays and other strides allow "
                f"{size.rival} threads along {'xyz'[axis.axis]}, and a larger block fails.",
                subject.source.name_span,
                related=(Related(size.span, f"this allows at most {size.value}"),) if size.span else (),
                fixes=(declare_launch(subject, block),) if all(sizes) else (),
            )


def _partial_warp(subject: Subject) -> Iterator[Diagnostic]:
    """Few launch a block of 255, so the constant that called for it may be the bug."""
    sizes = [subject.preconditions.sizes.get(axis) for axis in BLOCK]
    inferred = [size for size in sizes if size and size.inferred and size.value > 1]
    threads = prod(size.value for size in sizes if size)
    if not inferred or threads <= WARP_SIZE or threads % WARP_SIZE == 0:
        return
    block = f"block = {extent_text(size.value if size else None for size in sizes)}"
    yield Diagnostic(
        Code.ASSUMED_LAUNCH,
        Severity.INFORMATION,
        f"Checked only with the inferred {block}, which is no multiple of {WARP_SIZE} threads: "
        "a stride or an array's size may be wrong.",
        subject.source.name_span,
        related=tuple(
            Related(size.span, f"this allows at most {size.value}") for size in inferred if size.span
        ),
        fixes=(declare_launch(subject, block),) if all(sizes) else (),
    )
