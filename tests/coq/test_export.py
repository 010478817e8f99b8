"""An exported folder is rechecked by Coq alone."""

import subprocess
from pathlib import Path

import pytest

from cuq_lsp.base.budget import Budget
from cuq_lsp.coq import theorems
from cuq_lsp.coq.export import export
from cuq_lsp.coq.program import environment, find_coq
from cuq_lsp.coq.sources import Sources
from cuq_lsp.coq.workspace import Workspace
from cuq_lsp.kernel.program import Launch
from cuq_lsp.prove.prover import prove
from cuq_lsp.search.run import run
from tests.support.build import GID, kernel, store, word

CLOSED = "Closed under the global context"
LAUNCH = Launch((1, 1, 1), (2, 1, 1), ())


@pytest.mark.slow
def test_plain_coqc_rechecks_a_race(tmp_path):
    racy, folder = kernel(store(word(0, 0), GID)), tmp_path / "out put"
    [exported] = export(folder, [('racy *) "é"', theorems.refutation(racy, run(racy, LAUNCH).witness))])
    options, *files = (folder / "_CoqProject").read_text().splitlines()
    assert folder / files[-1] == exported
    command = [*find_coq().compiler, *options.split()]
    printed = [
        subprocess.check_output([*command, file], cwd=folder, env=environment(), text=True) for file in files
    ]
    assert printed[-1].strip() == CLOSED


@pytest.mark.slow
def test_an_exported_proof_needs_only_the_exported_theory(tmp_path):
    """The cache spares compiling the modules whose text is that of our own theory."""
    safe = kernel(store(word(0, GID), 1))
    [exported] = export(tmp_path, [("safe", theorems.safety(safe, prove(safe, Budget()), LAUNCH))])
    workspace = Workspace(find_coq(), Sources(tmp_path), print)
    workspace.install(workspace.sources.required_by(exported.read_text()), Budget(1800))
    assert workspace.compile(Path(exported.name), exported.read_text(), Budget()).strip() == CLOSED


def test_any_name_gives_a_file_of_its_own(tmp_path):
    names = ["fill", "Fill", "fill_2", "a::fill<4>", "../fill", "größe", "9", "", "x" * 500]
    files = export(tmp_path, [(name, theorems.Script((), "")) for name in names])
    assert {file.parent for file in files} == {tmp_path / "Kernels"}
    assert [file.stem for file in files] == [
        *("fill", "Fill_2", "fill_2_2", "a_fill_4", "fill_3", "gr_e", "kernel_9", "kernel_", "x" * 80)
    ]
