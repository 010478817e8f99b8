"""Coq accepts the certificates of correct kernels, and nothing stands in for one of a broken kernel."""

import random
from dataclasses import replace

import pytest

from cuq_lsp.base.budget import Budget
from cuq_lsp.coq.certificate import Certificate
from cuq_lsp.coq.outcome import Accepted, Refused
from cuq_lsp.coq.theorems import safety
from cuq_lsp.kernel.program import Launch
from cuq_lsp.prove.outcome import NoProof
from cuq_lsp.prove.prover import prove
from cuq_lsp.search.launches.requirements import Requirements
from cuq_lsp.search.outcome import Effort, Found
from tests.support import build, twins
from tests.support.build import BDIM, GID, add, mul, store, word
from tests.support.random_kernels import everyday_kernel
from tests.support.searching import search

each_twin = pytest.mark.parametrize("twin", twins.TWINS, ids=lambda twin: twin.__name__)


def certify(kernel):
    certificate = prove(kernel, Budget(300))
    assert isinstance(certificate, Certificate), certificate
    return certificate


def check(checker, kernel, certificate):
    grid, block = Requirements(kernel).fit_sizes((1, 1, 1), (1, 1, 1))
    return checker.load(
        safety(kernel, certificate, Launch(grid, block, (0,) * len(kernel.params))), Budget(300)
    )


@each_twin
def test_a_certificate_serves_the_correct_twin_only(checker, twin):
    certificate = certify(twin(broken=False))
    assert check(checker, twin(broken=False), certificate) == Accepted()
    assert isinstance(check(checker, twin(broken=True), certificate), Refused)


@each_twin
def test_a_broken_twin_has_no_proof_and_a_real_violation(twin):
    broken = twin(broken=True)
    failure = prove(broken, Budget(300))
    assert isinstance(failure, NoProof)
    assert isinstance(search(broken, Effort.THOROUGH, hints=failure.hints), Found)


def test_a_certificate_does_not_outlive_its_launch(checker):
    one_warp = twins.shuffle_orders_nothing(broken=False)
    any_block = replace(one_warp, requires=tuple(each for each in one_warp.requires if each.left != BDIM))
    assert isinstance(check(checker, any_block, certify(one_warp)), Refused)


def test_stores_within_a_threads_own_region_need_one_goal_each(checker):
    def row(last):
        return build.kernel(*(store(word(0, add(mul(GID, 100), k)), 0) for k in (*range(99), last)))

    certificate = certify(row(99))
    assert len(certificate.refutations) == 100
    assert check(checker, row(99), certificate) == Accepted()
    for straying in (row(100), row(-1)):
        assert isinstance(check(checker, straying, certificate), Refused)


@pytest.mark.slow
def test_coq_accepts_the_certificates_of_random_kernels(checker):
    kernels = (everyday_kernel(random.Random(seed)) for seed in range(80))
    attempts = [(kernel, prove(kernel, Budget(300))) for kernel in kernels]
    proved = [(kernel, attempt) for kernel, attempt in attempts if isinstance(attempt, Certificate)]
    assert len(proved) >= 15
    for kernel, certificate in proved:
        assert check(checker, kernel, certificate) == Accepted(), kernel
