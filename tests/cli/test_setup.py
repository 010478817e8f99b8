"""`setup` on a search path without Coq, whose package manager is a script that links in the real one."""

import os
import shutil

import pytest

from cuq_lsp.coq.program import find_coq
from cuq_lsp.rust.toolchain import find_toolchain
from tests.support.checking import cuq


@pytest.fixture
def setup(tmp_path):
    links = " ".join(os.path.realpath(command[0]) for command in {find_coq().compiler, find_coq().toplevel})
    link = f'{shutil.which("ln")} -sf {links} "{tmp_path}"'

    def run(*flags, brew=link, answer=""):
        if brew:
            (tmp_path / "brew").write_text(f'#!/bin/sh\necho "$@" >> "{tmp_path}/ran"\n{brew}\n')
            (tmp_path / "brew").chmod(0o755)
        rustc = str(find_toolchain(tmp_path).rustc)
        environment = os.environ | {"PATH": str(tmp_path), "CUQ_RUSTC": rustc, "CUQ_COQC": ""}
        return cuq("setup", *flags, env=environment, input=answer)

    return run


@pytest.mark.parametrize("answer", ["", "n\n"])
def test_it_says_what_it_would_run_and_runs_nothing_unasked(setup, tmp_path, answer):
    result = setup(answer=answer)
    assert (result.returncode, (tmp_path / "ran").exists()) == (2, False)
    assert "Coq is missing. This will run:\n    brew install coq\n" in result.stdout


@pytest.mark.slow
def test_it_installs_once_agreed_and_then_has_nothing_to_ask(setup, tmp_path):
    assert setup(answer="Y\n").stdout.endswith("Cuq is ready.\n")
    again = setup()
    assert (again.returncode, again.stdout) == (0, "Cuq is ready.\n")
    assert (tmp_path / "ran").read_text() == "install coq\n"


@pytest.mark.parametrize(("brew", "complaint"), [("true", "could not be installed"), ("", "apt install coq")])
def test_it_fails_unless_coq_is_there_afterwards(setup, brew, complaint):
    result = setup("--yes", brew=brew)
    assert (result.returncode, complaint in result.stderr) == (2, True)
