"""Each function in `cases/` must do in the kernel language what it does when compiled for this machine."""

import functools
from pathlib import Path

import pytest

from cuq_lsp.lower import Lowerer
from tests.support.lowering import (
    INPUTS,
    cases_in,
    compile_file,
    native_results,
    outcome_of,
    refusals,
    wrapping,
)

FOLDER = Path(__file__).parent / "cases"
FILES = sorted(FOLDER.glob("*.rs"))


@functools.cache
def expected():
    return native_results(FILES)


@functools.cache
def lowerer_for(module):
    compiled = compile_file(FOLDER / f"{module}.rs")
    return Lowerer(compiled), {source.name: source for source in compiled.kernels}


@pytest.mark.parametrize(("module", "name"), cases_in(FILES))
def test_lowered_function_does_what_native_code_does(module, name):
    lowerer, sources = lowerer_for(module)
    lowered = wrapping(lowerer.lower(sources[name]))
    assert refusals(lowered) == []
    for inputs in INPUTS:
        assert outcome_of(lowered, *inputs) == expected()[module, name, inputs], inputs
