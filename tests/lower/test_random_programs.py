"""Seeded random functions with tangled control flow, against the same Rust compiled natively."""

import random

import pytest

from cuq_lsp.lower import Lowerer
from tests.support.lowering import INPUTS, compile_text, native_results, outcome_of, refusals
from tests.validation.generator.control_flow import TangledFunction


def check_seeds(folder, seeds):
    functions = (TangledFunction(random.Random(seed)).write(f"case_{seed}", depth=4) for seed in seeds)
    text = "#![no_std]\n" + "".join(functions)
    compiled = compile_text(folder, text)
    expected = native_results([compiled.unit.root])
    lowerer = Lowerer(compiled)
    assert len(compiled.kernels) == len(seeds)
    for source in compiled.kernels:
        lowered = lowerer.lower(source)
        assert refusals(lowered) == []
        for inputs in INPUTS:
            assert outcome_of(lowered, *inputs) == expected["kernel", source.name, inputs], (
                source.name,
                inputs,
            )


@pytest.mark.slow
def test_random_functions_do_what_native_code_does(tmp_path):
    check_seeds(tmp_path, range(25))
