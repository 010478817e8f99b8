"""The theory rests on no axiom, and the independent checker accepts it."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from cuq_lsp.base.budget import Budget
from cuq_lsp.coq.program import find_coq
from cuq_lsp.coq.sources import Sources, without_comments
from cuq_lsp.coq.workspace import Workspace

SOURCES = Sources()
LOOPHOLE = re.compile(r"\b(Admitted|admit|Axioms?|Parameters?|Conjecture|bypass_check|Unset \w+ Checking)\b")


@pytest.fixture(scope="module")
def built():
    workspace = Workspace(find_coq(), SOURCES, print)
    workspace.install(SOURCES.names, Budget(1800))
    yield workspace
    workspace.close()


def test_no_source_has_a_loophole():
    texts = {name: without_comments(SOURCES.module(name).text) for name in SOURCES.names}
    assert "Theorems" in texts
    assert {name: LOOPHOLE.findall(text) for name, text in texts.items() if LOOPHOLE.search(text)} == {}


def test_the_trusted_definitions_stand_alone():
    trusted = {name for name in SOURCES.names if name.startswith(("Kernel.", "Ptx."))}
    assert {module.name for module in SOURCES.closure(trusted)} == trusted


def test_every_module_serves_a_headline_theorem():
    assert {module.name for module in SOURCES.closure(["Theorems"])} == set(SOURCES.names)


@pytest.mark.slow
def test_the_headline_theorems_assume_nothing(built):
    theorems = re.findall(r"^Theorem (\w+)", SOURCES.module("Theorems").text, re.MULTILINE)
    assert len(theorems) >= 6
    text = (
        f"From Cuq Require Import Theorems. Definition all := ({', '.join(theorems)}). Print Assumptions all."
    )
    assert (
        built.compile(Path("Audit.v"), text, Budget(600)).strip().endswith("Closed under the global context")
    )


@pytest.mark.slow
def test_coqchk_accepts_every_module(built):
    """The standard library is taken as checked, which saves minutes."""
    compiler = Path(built.coq.compiler[0])
    checker = (
        [compiler, "check"] if compiler.stem == "rocq" else [shutil.which("coqchk", path=compiler.parent)]
    )
    modules = [argument for name in SOURCES.names for argument in ("-norec", f"Cuq.{name}")]
    command = [*checker, "-silent", "-Q", ".", "Cuq", *modules]
    done = subprocess.run(command, cwd=built.folder, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
