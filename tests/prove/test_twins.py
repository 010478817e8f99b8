"""Each kernel is proved, and its twin, which differs where the source says `RACY`, races and is not."""

import functools
import os
import re
import tempfile
from pathlib import Path

import pytest

from cuq_lsp.assume.subject import prepare
from cuq_lsp.base.budget import Budget
from cuq_lsp.coq.certificate import Certificate
from cuq_lsp.coq.outcome import Accepted
from cuq_lsp.coq.theorems import safety
from cuq_lsp.lower import Lowerer
from cuq_lsp.prove.outcome import NoProof
from cuq_lsp.prove.prover import prove
from cuq_lsp.search.example import example_launch
from cuq_lsp.search.find import find_violation
from cuq_lsp.search.outcome import Found
from tests.support.lowering import compile_text

FOLDER = Path(__file__).parents[1] / "kernels" / "twins"
KERNELS = [
    (path, name)
    for path in sorted(FOLDER.glob("*.rs"))
    for name in re.findall(r'"ptx-kernel" fn (\w+)', path.read_text())
]
# These take seconds each, and run under `make validate-proofs`.
SLOW_PROOFS = {"reserved_by_first_voter", "relaxation_steps"}
SLOW_TWINS = {"appended_in_a_loop", "butterfly_of_any_size", "packed_within_warp", "reserved_by_first_voter"}

pytestmark = pytest.mark.slow


def each_but(slow):
    chosen = [each for each in KERNELS if each[1] not in slow or "ALL_TWINS" in os.environ]
    return pytest.mark.parametrize(("path", "name"), chosen, ids=[name for _, name in chosen])


@functools.cache
def compiled(path, racy):
    text = path.read_text().replace('path = "..', f'path = "{FOLDER.parent.as_posix()}')
    with tempfile.TemporaryDirectory() as folder:
        crate = compile_text(Path(folder), text.replace("bool = false", "bool = true") if racy else text)
        return {each.name: prepare(crate, each, Lowerer(crate), Budget()) for each in crate.kernels}


@each_but(SLOW_PROOFS)
def test_coq_accepts_the_proof(checker, path, name):
    kernel = compiled(path, racy=False)[name].lowered.kernel
    proof = prove(kernel, Budget(300))
    assert isinstance(proof, Certificate), proof
    launch = example_launch(kernel, Budget()).launch
    assert isinstance(checker.load(safety(kernel, proof, launch), Budget(300)), Accepted)


@each_but(SLOW_TWINS)
def test_the_twin_races_and_has_no_proof(path, name):
    kernel = compiled(path, racy=True)[name].lowered.kernel
    proof = prove(kernel, Budget(300))
    assert isinstance(proof, NoProof)
    assert isinstance(find_violation(kernel, Budget(300), proof.hints), Found)
