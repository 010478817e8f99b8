"""`check` starts no worker for a unit whose inputs are unchanged, and never gives an outdated report."""

import json
import os

import pytest

from tests.support.checking import cuq
from tests.support.programs import HEADER, fill
from tests.support.projects import write_files

pytestmark = pytest.mark.slow

NOTE_EACH_WORKER = 'import sys\nif "cuq_lsp.workers" in sys.orig_argv: open("worker", "w").close()'
DIVISOR = 'const D: u32 = include_bytes!("d.txt").len() as u32 * option_env!("D").is_none() as u32;\n'


def check(folder, *flags, **variables):
    """The verdicts, and whether a worker was started."""
    (folder / "worker").unlink(missing_ok=True)
    environment = os.environ | {"PYTHONPATH": str(folder), **variables}
    result = cuq("check", "--checks", "races", "--format", "json", *flags, cwd=folder, env=environment)
    return [each["verdict"] for each in json.loads(result.stdout)["kernels"]], (folder / "worker").exists()


def test_a_report_is_reused_until_a_source_an_included_file_or_a_variable_changes(tmp_path):
    source = HEADER + DIVISOR + fill("if D == 1 { i } else { 0 }")
    write_files(tmp_path, {"k.rs": source, "d.txt": "1", "sitecustomize.py": NOTE_EACH_WORKER})
    assert check(tmp_path) == (["proved"], True)
    assert check(tmp_path) == (["proved"], False)
    write_files(tmp_path, {"d.txt": "22"})
    assert check(tmp_path) == (["violation"], True)
    write_files(tmp_path, {"k.rs": source.replace("D == 1", "D == 2")})
    assert check(tmp_path) == (["proved"], True)
    assert check(tmp_path, D="set") == (["violation"], True)
    assert check(tmp_path, D="set") == (["violation"], False)


def test_a_report_that_a_broken_coq_had_a_say_in_is_not_stored(tmp_path):
    files = {"k.rs": HEADER + fill(), "sitecustomize.py": NOTE_EACH_WORKER}
    write_files(tmp_path, files | dict.fromkeys(("coqc", "coqtop"), "#!/bin/sh\n"))
    for name in ("coqc", "coqtop"):
        (tmp_path / name).chmod(0o755)
    for _ in range(2):
        assert check(tmp_path, CUQ_COQC=str(tmp_path / "coqc")) == (["passed"], True)
