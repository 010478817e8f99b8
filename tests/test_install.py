"""An installed Cuq needs nothing from the checkout."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig

import pytest

from tests.support.checking import ROOT, SAMPLES

pytestmark = pytest.mark.slow


def run(*command, **options):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=900, **options)


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The command of a wheel that was built from a copy of the sources, since deleted."""
    folder = tmp_path_factory.mktemp("install")
    checkout = folder / "checkout"
    for name in ("cuq_lsp", "coq"):
        shutil.copytree(ROOT / name, checkout / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, checkout)
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, checkout).check_returncode()
    shutil.rmtree(checkout)

    environment = folder / "environment"
    run(sys.executable, "-m", "venv", environment).check_returncode()
    # Dependencies are borrowed from this interpreter; an editable install of Cuq does not come with them.
    borrowed = os.path.dirname(os.path.dirname(pytest.__file__))
    packages = sysconfig.get_path("purelib", vars={"base": environment})
    with open(os.path.join(packages, "borrowed.pth"), "w") as paths:
        paths.write(borrowed)
    [wheel] = folder.glob("*.whl")
    pip = environment / "bin" / "pip"
    run(pip, "install", "--no-index", "--no-deps", "--ignore-installed", wheel).check_returncode()
    return environment / "bin" / "cuq-lsp"


def test_it_proves_and_confirms_from_another_folder(installed, tmp_path):
    for sample in ("flag_relaxed.rs", "everyday/scan.rs"):
        shutil.copy(SAMPLES / sample, tmp_path)
    result = run(installed, "check", "--format", "json", "--no-cache", ".", cwd=tmp_path)
    relay, scan = json.loads(result.stdout)["kernels"]
    assert [diagnostic["confirmed"] for diagnostic in relay["diagnostics"]] == [True, True]
    assert scan["verdict"] == "proved"


def test_it_has_the_pages_and_its_own_theory(installed, tmp_path):
    assert run(installed, "explain", "data-race", cwd=tmp_path).stdout.startswith("# data-race")
    where = "from cuq_lsp.coq.sources import theory_folder; print(theory_folder())"
    assert run(installed.with_name("python"), "-c", where, cwd=tmp_path).stdout.startswith(
        str(installed.parents[1])
    )
