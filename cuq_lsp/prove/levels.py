"""Sorts the pairs of threads of a block by the meetings that involve both: block, warp, part of a warp."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from cuq_lsp.arith.terms import Term, WrapTo
from cuq_lsp.kernel.evaluate import Leaf, evaluate
from cuq_lsp.kernel.expr import Geometry, Op, Special
from cuq_lsp.kernel.program import WARP_SIZE
from cuq_lsp.kernel.stmt import Meet
from cuq_lsp.prove.formulas import negation
from cuq_lsp.prove.knowledge import term_of
from cuq_lsp.prove.masks import has_lane
from cuq_lsp.prove.views import View
from cuq_lsp.prove.workbench import Workbench


@dataclass(frozen=True)
class Levels:
    classes: tuple[Term, ...]
    ticks: tuple[frozenset[int], ...]  # one more: the sites for threads alike in no class, in the first, ...


def levels(bench: Workbench, plain: View, meetings: Sequence[Meet]) -> Levels:
    """Assumes that masks of different sizes nest, and that masks of one size are equal or disjoint."""
    ticks = [frozenset(meeting.site for meeting in meetings if meeting.mask is None)]
    by_size = _masks_by_size(bench, plain, [meeting for meeting in meetings if meeting.mask is not None])
    classes: list[Term] = []
    for size in sorted({WARP_SIZE, *by_size} if by_size else (), reverse=True):
        finer = bench.pairs.warp if size == WARP_SIZE else _part_of_warp(bench, list(by_size[size].values()))
        sites = ticks[-1].union(by_size.get(size, ()))
        parted = (negation(bench.pairs.alike(finer)), *bench.placing(tuple(classes), len(classes)))
        if bench.solver.is_contradictory((*parted, *bench.pairs.two_threads)):
            ticks[-1] = sites
        else:
            classes.append(finer)
            ticks.append(sites)
    return Levels(tuple(classes), tuple(ticks))


def _masks_by_size(bench: Workbench, plain: View, meetings: Sequence[Meet]) -> dict[int, dict[int, Term]]:
    """A mask that depends on data is taken for a whole warp, which its membership goal will question."""
    sites = {meeting.site for meeting in meetings}
    by_size: dict[int, dict[int, Term]] = defaultdict(dict)
    for step in bench.describe(plain).steps:
        meeting = step.statement
        if isinstance(meeting, Meet) and meeting.site in sites and meeting.mask is not None:
            mask = term_of(step.earlier, bench.formulas.of(meeting.mask))
            if mask is None or bench.formulas.variables(mask):
                mask = bench.formulas.make((1 << WARP_SIZE) - 1)
            lanes = evaluate(bench.formulas.expression(mask), _in_first_thread) % (1 << WARP_SIZE)
            by_size[lanes.bit_count()][meeting.site] = mask
    return dict(by_size)


def _part_of_warp(bench: Workbench, masks: Sequence[Term]) -> Term:
    """The mask that a lane is in, or a number of its own if it is in none."""
    lane = bench.pairs.lane
    part = bench.formulas.make(-1) - lane
    for mask in dict.fromkeys(masks):
        part = bench.formulas.select(has_lane(mask, lane), _identity(mask), part)
    return part


def _identity(mask: Term) -> Term:
    """Tells masks of one size apart, and is linear where the mask is a shifted constant."""
    if isinstance(mask.head, WrapTo):
        return _identity(mask.operands[0])
    return mask.operands[1] if mask.head is Op.SHL else mask


def _in_first_thread(leaf: Leaf) -> int:
    is_index = isinstance(leaf, Special) and leaf.geometry in (Geometry.THREAD_IDX, Geometry.BLOCK_IDX)
    return 0 if is_index else WARP_SIZE
