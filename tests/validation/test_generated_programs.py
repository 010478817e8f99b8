"""A quick share of `make validate`."""

import pytest

from tests.validation.emitted.kernels import compare_transfers
from tests.validation.verdicts import CHECK_RACES, Result, check_seeds


@pytest.mark.slow
def test_verdicts_agree_with_native_values(tmp_path):
    checked = check_seeds(range(100), CHECK_RACES, tmp_path)
    seeds = {result: [each.program.seed for each in checked if result in each.results] for result in Result}
    assert seeds[Result.FALSE_PROOF] == []
    assert seeds[Result.FALSE_ERROR] == []
    assert len(seeds[Result.UNDECIDED]) <= 10


@pytest.mark.slow
def test_generated_copies_cover_their_ptx(tmp_path):
    compared = compare_transfers(range(60), tmp_path, launches=2)
    assert {seed: each.mismatch for seed, each in compared.items() if each.mismatch} == {}
    assert sum(bool(each.skipped) for each in compared.values()) <= 12
