"""However large the kernel, the provers soon look at their budget again. Work is counted in calls."""

import contextlib
import sys

import pytest

from cuq_lsp.base.budget import Budget, Cancelled
from cuq_lsp.kernel.expr import Param, Var
from cuq_lsp.prove.prover import prove
from tests.support import build as b

MOST_CALLS_BETWEEN_CHECKS = 150_000
CALLS_TO_WATCH = 1_500_000


def nested_loops(depth):
    body = b.store(b.word(0, b.GID), 0)
    for counter in map(Var, range(1, depth + 1)):
        body = b.loop_while(b.lt(counter, Param(0)), body, b.barrier(), b.assign(counter, b.add(counter, 1)))
    return [body]


LARGE = {
    "nested loops": nested_loops(24),
    "pairs that give no goal": [b.store(b.word(0, at, b.strong("relaxed")), 0) for at in range(500)],
    "a chain of branches": [
        *(b.when(b.eq(Var(at), at), b.assign(Var(at + 1), 1)) for at in range(1, 300)),
        b.store(b.word(0, Var(300)), 0),
    ],
}


@pytest.mark.parametrize("name", LARGE)
def test_the_budget_is_checked_often(name):
    kernel = b.kernel(*LARGE[name], params=[b.U32])
    gaps = [0]

    def count(*_):
        gaps[-1] += 1

    def has_seen_enough():
        sys.settrace(None)
        if gaps[-1] > 1000:
            gaps.append(0)
        if sum(gaps) > CALLS_TO_WATCH:
            return True
        sys.settrace(count)
        return False

    import z3  # noqa: F401 (importing it is no work of the prover's)

    sys.settrace(count)
    try:
        with contextlib.suppress(Cancelled):
            prove(kernel, Budget(600, has_seen_enough))
    finally:
        sys.settrace(None)
    assert len(gaps) > 10
    assert max(gaps) < MOST_CALLS_BETWEEN_CHECKS
