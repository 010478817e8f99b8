"""cuda-oxide's functions for asynchronous code, through cargo and the test doubles."""

import re
from pathlib import Path

import pytest

from cuq_lsp.assume.subject import prepare
from cuq_lsp.base.budget import Budget
from cuq_lsp.lower import Lowerer
from tests.support.lowering import refusals
from tests.support.projects import compile_only_unit, dialect_package
from tests.support.searching import is_racy

pytestmark = pytest.mark.slow

TEXT = Path(__file__).with_name("oxide.rs").read_text()


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    return compile_only_unit(
        dialect_package(tmp_path_factory.mktemp("crate"), "cuda-device", TEXT, "src/main.rs")
    )


@pytest.mark.parametrize("name", re.findall(r"^unsafe fn (\w+)", TEXT, re.MULTILINE))
def test_only_the_mistake_is_a_race(compiled, name):
    [source] = (each for each in compiled.kernels if each.name == name)
    subject = prepare(compiled, source, Lowerer(compiled), Budget())
    correct, faulty = (
        subject.with_comments([f"requires mistake == {each}"], Budget()).lowered for each in (0, 1)
    )
    assert (refusals(correct), refusals(faulty)) == ([], [])
    assert (is_racy(correct.kernel), is_racy(faulty.kernel)) == (False, True)
