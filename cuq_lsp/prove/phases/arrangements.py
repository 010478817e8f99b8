"""What `distinct` and `sorted` say of the loads of two threads. Mirrors `coq/Proof/Arrangements.v`."""

from collections.abc import Iterator, Mapping
from itertools import product

from cuq_lsp.kernel.program import Arranged, Elements
from cuq_lsp.prove.arith.terms import Term, WrapTo
from cuq_lsp.prove.phases.formulas import Renaming
from cuq_lsp.prove.phases.pairs import Pairs
from cuq_lsp.prove.phases.symbolic_state import Key, ghost_key
from cuq_lsp.prove.phases.views import View, last_offset, last_value


def arranged_loads(pairs: Pairs, view: View, a: Mapping[Key, Term], b: Mapping[Key, Term]) -> Iterator[Term]:
    for stated in view.arrangements:
        of = stated.elements
        for (i, x), (j, y) in product(_loaded(view, of, a, pairs.first), _loaded(view, of, b, pairs.second)):
            if stated.how is Arranged.DISTINCT:
                related = i.eq(j) | (x.ne(y) | (x < 0))
            else:
                related = ((j < i) | (x <= y)) & ((i < j) | (y <= x))
            yield _is_no_element(of, i) | (_is_no_element(of, j) | related)


def _loaded(
    view: View, of: Elements, terms: Mapping[Key, Term], side: Renaming
) -> Iterator[tuple[Term, Term]]:
    """For each site that may load an element, the ghosts of its last offset and of the value."""
    for load in (uniform.load for uniform in view.uniform_loads):
        offset, value = (terms.get(ghost_key(ghost(load.site))) for ghost in (last_offset, last_value))
        if offset and value and (load.access.buffer, load.access.width) == (of.buffer, of.width):
            yield (
                side(offset),
                side(value.table.make(WrapTo(8 * of.width, True), value) if of.signed else value),
            )


def _is_no_element(of: Elements, ghost: Term) -> Term:
    """The ghost is twice the offset plus 1, or 0 before the first load."""
    return (ghost % (2 * of.stride)).ne(2 * of.first + 1)
