"""Shows that warp masks nest, which rules out a ring of waiting lanes. Mirrors `coq/Progress/Rings.v`."""

from collections.abc import Iterator, Sequence
from itertools import combinations_with_replacement

from cuq_lsp.kernel.evaluate import evaluate, in_first_thread
from cuq_lsp.kernel.program import WARP_SIZE
from cuq_lsp.kernel.stmt import Meet
from cuq_lsp.prove.arith.terms import Term
from cuq_lsp.prove.phases.formulas import negation
from cuq_lsp.prove.phases.generator import Description
from cuq_lsp.prove.phases.masks import has_lane, names_every_lane
from cuq_lsp.prove.phases.obligations import Goal, Purpose
from cuq_lsp.prove.phases.pairs import Pairs
from cuq_lsp.prove.phases.symbolic_state import term_of


def widest_first(pairs: Pairs, steps: Sequence[Description]) -> list[Term]:
    """The distinct masks, by how many lanes the first thread of a warp would name."""

    def width(mask: Term) -> int:
        value = evaluate(pairs.formulas.expression(mask), in_first_thread(1))
        return (value % (1 << WARP_SIZE)).bit_count()

    masks = (
        term_of(step.earlier, pairs.formulas.of(step.statement.mask))
        for step in steps
        if isinstance(step.statement, Meet) and step.statement.mask is not None
    )
    return sorted(dict.fromkeys(filter(None, masks)), key=width, reverse=True)


def nesting_goals(pairs: Pairs, masks: Sequence[Term]) -> Iterator[Goal]:
    """If the first thread names the second in the narrower mask, the second names the first in the wider."""
    own, other = pairs.first(pairs.lane), pairs.second(pairs.lane)
    for wide, narrow in combinations_with_replacement(masks, 2):
        if not names_every_lane(wide):
            theirs, mine = pairs.second(wide), pairs.first(narrow)
            named = (has_lane(theirs, other), has_lane(mine, other), has_lane(mine, own))
            supposed = (negation(has_lane(theirs, own)), *named, pairs.alike(pairs.warp))
            yield Goal(Purpose.MEMBERSHIP, supposed, (), (*pairs.in_one_block, *pairs.two_threads))
