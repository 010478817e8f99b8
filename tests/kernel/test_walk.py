"""A kind of statement or expression that a walk does not know stops it, and is never passed over."""

import pytest

from cuq_lsp.kernel import walk
from cuq_lsp.kernel.evaluate import evaluate
from cuq_lsp.kernel.liveness import Liveness


class NewKind:
    pass


WALKS = {
    **{each.__name__: each for each in (walk.operands, walk.bodies, walk.expressions)},
    **{each.__name__: each for each in (walk.target_of, walk.access_of, walk.site_of)},
    "map_operands": lambda new: walk.map_operands(new, id),
    "map_expressions": lambda new: walk.map_expressions(new, id),
    "map_bodies": lambda new: walk.map_bodies(new, id),
    "evaluate": lambda new: evaluate(new, id),
    "liveness": lambda new: Liveness((new,)),
}


@pytest.mark.parametrize("name", WALKS)
def test_a_new_kind_is_not_skipped(name):
    with pytest.raises((AssertionError, AttributeError)):
        WALKS[name](NewKind())
