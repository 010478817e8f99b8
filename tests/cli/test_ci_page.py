"""The job and the hook of `docs/ci.md`, as the page gives them."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.checking import ROOT, cuq
from tests.support.programs import RACY_FILL, SAFE_FILL
from tests.support.projects import write_files

pytestmark = pytest.mark.slow

PAGE = (ROOT / "docs/ci.md").read_text()
[WORKFLOW] = re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL)
*_, PRINT_HOOKS = re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL)


def run(folder, *command, **environment):
    return subprocess.run(command, cwd=folder, env=os.environ | environment, capture_output=True, text=True)


def commit(folder):
    for command in ("init", "add .", "-c user.name=t -c user.email=t commit --no-gpg-sign -m t"):
        run(folder, "git", *command.split()).check_returncode()


def test_the_job_is_a_valid_workflow_whose_check_annotates_a_race(tmp_path):
    write_files(tmp_path, {"cuq.yml": WORKFLOW, "k.rs": RACY_FILL})
    schema = ["--builtin-schema", "github-workflows"]
    run(tmp_path, sys.executable, "-m", "check_jsonschema", *schema, "cuq.yml").check_returncode()
    [arguments] = re.findall(r"run: cuq-lsp (check.*)", WORKFLOW)
    result = cuq(*shlex.split(arguments), cwd=tmp_path, env=os.environ | {"GITHUB_WORKSPACE": str(tmp_path)})
    assert (result.returncode, result.stdout[:22]) == (1, "::error file=k.rs,line")


def test_the_hook_installs_and_stops_a_race(tmp_path):
    source = tmp_path / "cuq"
    for name in ("cuq_lsp", "coq"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".pre-commit-hooks.yaml"):
        shutil.copy(ROOT / name, source)
    commit(source)
    run(tmp_path, "git", "clone", source, "clone").check_returncode()
    hooks = run(tmp_path / "clone", "sh", "-c", PRINT_HOOKS).stdout
    project = write_files(tmp_path / "project", {".pre-commit-config.yaml": hooks, "k.rs": SAFE_FILL})
    commit(project)
    # Dependencies are borrowed from this interpreter. pip reads its "no" flags backwards.
    offline = {
        "PIP_NO_INDEX": "1",
        "PIP_NO_BUILD_ISOLATION": "0",
        "PIP_IGNORE_INSTALLED": "1",
        "PIP_NO_DEPS": "1",
    }
    environment = offline | {
        "PYTHONPATH": str(Path(pytest.__file__).parents[1]),
        "PRE_COMMIT_HOME": str(tmp_path / "home"),
    }

    def hook():
        return run(project, sys.executable, "-m", "pre_commit", "run", "--all-files", **environment)

    assert re.search(r"^cuq\.+Passed$", hook().stdout, re.MULTILINE)
    (project / "k.rs").write_text(RACY_FILL)
    result = hook()
    assert (result.returncode, "error[data-race]" in result.stdout) == (1, True)
