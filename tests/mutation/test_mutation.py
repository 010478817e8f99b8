"""A seeded slice of `make mutants`, and its interpreter against the exhaustive one."""

import random
from collections import Counter
from contextlib import closing

import pytest

from cuq_lsp.coq.checker import CoqChecker
from cuq_lsp.kernel.program import Launch
from cuq_lsp.search.launches.requirements import Requirements
from tests.mutation.interpreter import Interpreter
from tests.mutation.run import FOUND, MISSED, PROVED, outcomes
from tests.support.checking import CORPUS
from tests.support.exhaustive import violates
from tests.support.random_kernels import protocol_kernel

pytestmark = pytest.mark.slow


def test_what_the_interpreter_calls_a_race_is_one():
    racy = 0
    for seed in range(60):
        kernel = protocol_kernel(random.Random(seed))
        launch = Launch(*Requirements(kernel).fit_sizes((1, 1, 1), (1, 1, 1)), ())
        if Interpreter(kernel, launch, lambda *_: 0, random.Random(seed)).races(1_000):
            racy += 1
            assert violates(kernel, launch, most_rounds=2), seed
    assert 0 < racy < 60


@pytest.mark.parametrize(
    "name", ["barriers/histogram_shared", "indexing/gelu_chunks", "../benchmarked/async/named_handoff_fixed"]
)
def test_the_mutants_that_race_are_found(name, tmp_path):
    with closing(CoqChecker()) as coq:
        counts = Counter(outcome for _, outcome in outcomes(CORPUS / f"{name}.rs", tmp_path, coq, most=4))
    assert counts[FOUND] and not counts[MISSED] and not counts[PROVED]
