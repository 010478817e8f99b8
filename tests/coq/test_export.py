"""An exported folder is rechecked by Coq alone."""

import subprocess

import pytest

from cuq_lsp.base.budget import Budget
from cuq_lsp.coq import theorems
from cuq_lsp.coq.export import export
from cuq_lsp.coq.program import environment, find_coq
from cuq_lsp.kernel.program import Launch
from cuq_lsp.prove.prover import prove
from cuq_lsp.search.run import run
from tests.support.build import GID, kernel, store, word

LAUNCH = Launch((1, 1, 1), (2, 1, 1), ())


@pytest.mark.slow
def test_plain_coqc_rechecks_a_proof_and_a_race(tmp_path):
    safe, racy = kernel(store(word(0, GID), 1)), kernel(store(word(0, 0), GID))
    scripts = [
        ("safe", theorems.safety(safe, prove(safe, Budget()), LAUNCH)),
        ('racy *) "é"', theorems.refutation(racy, run(racy, LAUNCH).witness)),
    ]
    folder = tmp_path / "out put"
    exported = export(folder, scripts)
    options, *files = (folder / "_CoqProject").read_text().splitlines()
    command = [*find_coq().compiler, *options.split()]
    printed = {
        folder / file: subprocess.check_output([*command, file], cwd=folder, env=environment(), timeout=600)
        for file in files
    }
    assert [printed[file].strip() for file in exported] == [b"Closed under the global context"] * 2


def test_any_name_gives_a_file_of_its_own(tmp_path):
    names = ["fill", "Fill", "fill_2", "a::fill<4>", "../fill", "größe", "9", "", "x" * 500]
    files = export(tmp_path, [(name, theorems.Script((), "")) for name in names])
    assert {file.parent for file in files} == {tmp_path / "Kernels"}
    assert [file.stem for file in files] == [
        *("fill", "Fill_2", "fill_2_2", "a_fill_4", "fill_3", "gr_e", "kernel_9", "kernel_", "x" * 80)
    ]
