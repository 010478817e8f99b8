"""Sorts pairs of threads by the barriers that involve both: same block, warp, or part of a warp."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from cuq_lsp.kernel.evaluate import evaluate, in_first_thread
from cuq_lsp.kernel.expr import Op
from cuq_lsp.kernel.program import WARP_SIZE
from cuq_lsp.kernel.stmt import Meet
from cuq_lsp.prove.arith.terms import Term, WrapTo
from cuq_lsp.prove.phases.context import ProofContext
from cuq_lsp.prove.phases.formulas import negation
from cuq_lsp.prove.phases.masks import has_lane
from cuq_lsp.prove.phases.symbolic_state import term_of
from cuq_lsp.prove.phases.views import View


@dataclass(frozen=True)
class ThreadClasses:
    classes: tuple[Term, ...]
    boundaries: tuple[
        frozenset[int], ...
    ]  # one more: the sites for threads alike in no class, in the first, ...


def thread_classes(context: ProofContext, plain: View, meetings: Sequence[Meet]) -> ThreadClasses:
    """Assumes that masks of different sizes nest, and that masks of one size are equal or disjoint."""
    boundaries = [frozenset(meeting.site for meeting in meetings if meeting.mask is None)]
    by_size = _masks_by_size(context, plain, [meeting for meeting in meetings if meeting.mask is not None])
    classes: list[Term] = []
    for size in sorted({WARP_SIZE, *by_size} if by_size else (), reverse=True):
        finer = (
            context.pairs.warp if size == WARP_SIZE else _part_of_warp(context, list(by_size[size].values()))
        )
        sites = boundaries[-1].union(by_size.get(size, ()))
        parted = (negation(context.pairs.alike(finer)), *context.placing(tuple(classes), len(classes)))
        if context.solver.is_contradictory((*parted, *context.pairs.two_threads)):
            boundaries[-1] = sites
        else:
            classes.append(finer)
            boundaries.append(sites)
    return ThreadClasses(tuple(classes), tuple(boundaries))


def _masks_by_size(
    context: ProofContext, plain: View, meetings: Sequence[Meet]
) -> dict[int, dict[int, Term]]:
    """A mask that depends on data is taken for a whole warp, which its membership goal will question."""
    sites = {meeting.site for meeting in meetings}
    by_size: dict[int, dict[int, Term]] = defaultdict(dict)
    for step in context.describe(plain).steps:
        meeting = step.statement
        if isinstance(meeting, Meet) and meeting.site in sites and meeting.mask is not None:
            mask = term_of(step.earlier, context.formulas.of(meeting.mask))
            if mask is None or context.formulas.variables(mask):
                mask = context.formulas.make((1 << WARP_SIZE) - 1)
            lanes = evaluate(context.formulas.expression(mask), in_first_thread(WARP_SIZE)) % (1 << WARP_SIZE)
            by_size[lanes.bit_count()][meeting.site] = mask
    return dict(by_size)


def _part_of_warp(context: ProofContext, masks: Sequence[Term]) -> Term:
    """The mask that a lane is in, or a number of its own if it is in none."""
    lane = context.pairs.lane
    part = context.formulas.make(-1) - lane
    for mask in dict.fromkeys(masks):
        part = context.formulas.select(has_lane(mask, lane), _identity(mask), part)
    return part


def _identity(mask: Term) -> Term:
    """Tells masks of one size apart, and is linear where the mask is a shifted constant."""
    if isinstance(mask.head, WrapTo):
        return _identity(mask.operands[0])
    return mask.operands[1] if mask.head is Op.SHL else mask
