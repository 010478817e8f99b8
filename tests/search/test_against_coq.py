"""Coq accepts what the search finds, in kernels that use every statement and operator."""

import random

import pytest

from cuq_lsp.base.budget import Budget
from cuq_lsp.coq.outcome import Accepted
from cuq_lsp.coq.theorems import refutation
from cuq_lsp.search.outcome import Found, Inconclusive
from cuq_lsp.search.recheck import ReplayResult, recheck
from tests.support.random_kernels import everyday_kernel, protocol_kernel
from tests.support.random_programs import RandomPrograms
from tests.support.searching import search

pytestmark = pytest.mark.slow

KERNELS = 60
MAKERS = {
    "any statement": lambda seed: RandomPrograms(seed).kernel(),
    "everyday": lambda seed: everyday_kernel(random.Random(seed)),
    "protocols": lambda seed: protocol_kernel(random.Random(seed)),
}


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_every_witness_is_confirmed_and_replays(make, checker):
    confirmed = 0
    for seed in range(KERNELS):
        kernel = make(seed)
        outcome = search(kernel)
        assert not (isinstance(outcome, Inconclusive) and "repeated" in outcome.reason), seed
        if isinstance(outcome, Found):
            assert isinstance(checker.load(refutation(kernel, outcome.witness), Budget(300)), Accepted), seed
            assert recheck(kernel, outcome.witness) is ReplayResult.RACY, seed
            confirmed += 1
    assert confirmed >= KERNELS / 5
