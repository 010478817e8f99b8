"""The search and the prover, against an independent exhaustive execution of small launches."""

import random
from math import prod

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from cuq_lsp.base.budget import Budget
from cuq_lsp.kernel.expr import Param
from cuq_lsp.kernel.program import Launch
from cuq_lsp.prove.outcome import NoProof
from cuq_lsp.prove.prover import prove
from cuq_lsp.search.launches.requirements import Requirements
from cuq_lsp.search.outcome import Effort, Found
from tests.support.build import (
    BDIM,
    BID,
    GDIM,
    GID,
    GLOBAL,
    SHARED,
    TID,
    U32,
    add,
    assign,
    barrier,
    div,
    eq,
    kernel,
    le,
    load,
    loop_while,
    lt,
    mul,
    store,
    sub,
    when,
    word,
    xor,
)
from tests.support.exhaustive import violates
from tests.support.mutation import mutants
from tests.support.random_kernels import everyday_kernel, protocol_kernel
from tests.support.searching import X, Y, Z, launch, search

pytestmark = pytest.mark.slow

N = Param(0)
OUT, TILE = 0, 1
SMALL_LAUNCHES = [launch(*sizes, n) for sizes in ((1, 2), (2, 1), (2, 2), (1, 4), (2, 4)) for n in (1, 3, 9)]
MOST_THREADS = 8
MUTANTS_EACH = 12
PROTOCOLS_TO_PROVE = 60

FILL = load(X, word(OUT, GID)), store(word(TILE, TID), X), barrier()
CORRECT = {
    "grid-stride loop": [
        assign(Z, GID),
        loop_while(
            lt(Z, N), load(X, word(OUT, Z)), store(word(OUT, Z), X), assign(Z, add(Z, mul(BDIM, GDIM)))
        ),
    ],
    "reversal in place": [
        when(
            lt(GID, div(N, 2)),
            load(X, word(OUT, GID)),
            load(Y, word(OUT, sub(sub(N, 1), GID))),
            store(word(OUT, GID), Y),
            store(word(OUT, sub(sub(N, 1), GID)), X),
        )
    ],
    "stencil": [*FILL, when(lt(0, TID), load(Y, word(TILE, sub(TID, 1)))), store(word(OUT, GID), Y)],
    "tree sum": [
        store(word(TILE, TID), TID),
        assign(Z, div(BDIM, 2)),
        loop_while(
            lt(0, Z),
            barrier(),
            when(lt(TID, Z), load(X, word(TILE, add(TID, Z))), store(word(TILE, TID), X)),
            assign(Z, div(Z, 2)),
        ),
        when(eq(TID, 0), load(X, word(TILE, 0)), store(word(OUT, BID), X)),
    ],
    "scan": [
        *FILL,
        assign(Z, 1),
        loop_while(
            lt(Z, BDIM),
            when(le(Z, TID), load(X, word(TILE, sub(TID, Z)))),
            barrier(),
            store(word(TILE, TID), X),
            barrier(),
            assign(Z, mul(Z, 2)),
        ),
    ],
    "exchange between lanes": [
        store(word(TILE, TID), TID),
        barrier(0xFFFFFFFF),
        load(X, word(TILE, xor(TID, 1))),
        barrier(0xFFFFFFFF),
        store(word(TILE, TID), X),
    ],
}


def compare(subject):
    """Whether the kernel is faulty, after checking that all three agree."""
    admitted = filter(Requirements(subject).admits, SMALL_LAUNCHES)
    is_faulty = any(violates(subject, each) for each in admitted)
    outcome = search(subject, Effort.THOROUGH if is_faulty else Effort.QUICK)
    assert isinstance(outcome, Found) or not is_faulty
    if isinstance(outcome, Found):
        shown = outcome.witness.launch
        assert prod(shown.grid) * prod(shown.block) > MOST_THREADS or violates(subject, shown)
        assert isinstance(prove(subject, Budget(300)), NoProof)
    return isinstance(outcome, Found)


@pytest.mark.parametrize("body", CORRECT.values(), ids=CORRECT)
def test_mutants_of_a_correct_kernel(body):
    correct = kernel(*body, buffers=(GLOBAL, SHARED), params=[U32])
    assert not compare(correct)
    assert not isinstance(prove(correct, Budget(300)), NoProof)
    candidates = list(mutants(correct))
    chosen = random.Random(0).sample(candidates, min(MUTANTS_EACH, len(candidates)))
    assert sum(map(compare, chosen)) >= len(chosen) / 3


@settings(
    max_examples=100, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
@given(st.randoms(note_method_calls=False))
def test_random_everyday_kernels(chance):
    compare(everyday_kernel(chance))


def test_exactly_the_racy_protocols_are_found_and_none_is_proved():
    kinds = set()
    for seed in range(200):
        subject = protocol_kernel(random.Random(seed))
        grid, block = Requirements(subject).fit_sizes((1, 1, 1), (1, 1, 1))
        outcome = search(subject)
        assert isinstance(outcome, Found) == violates(subject, Launch(grid, block, ()), most_rounds=2), seed
        if isinstance(outcome, Found) and seed < PROTOCOLS_TO_PROVE:
            assert isinstance(prove(subject, Budget(300)), NoProof), seed
        kinds.add(outcome.witness.stale if isinstance(outcome, Found) else None)
    assert kinds == {True, False, None}
