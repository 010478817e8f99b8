"""Whatever happens to one kernel, the others get their verdicts."""

import json
import os

import pytest

from tests.support.checking import cuq
from tests.support.faults import faulty_workers
from tests.support.programs import HEADER, fill, manifest

pytestmark = pytest.mark.slow


def check(folder, text, *flags):
    (folder / "k.rs").write_text(text)
    (temporary := folder / "tmp").mkdir()
    environment = {**os.environ, **faulty_workers(folder), "TMPDIR": str(temporary)}
    result = cuq("check", "--format", "json", "--no-cache", *flags, folder / "k.rs", env=environment)
    assert list(temporary.iterdir()) == []
    return result.returncode, json.loads(result.stdout)["kernels"]


def test_a_kernel_that_ignores_its_limits_costs_only_itself(tmp_path):
    names = ["before", "spins", "hoards", "crashes", "after"]
    text = HEADER + "".join(fill("i / 2" if name == "after" else "i", name) for name in names)
    status, kernels = check(
        tmp_path, text + "// cuq: grid = 1\n", "--time-limit", "3", "--memory-limit", "100"
    )
    assert status == 1
    assert [kernel["verdict"] for kernel in kernels] == ["proved", *["unknown"] * 3, "violation"]
    assert [kernel["detail"] for kernel in kernels[1:4]] == [
        "the time limit of 3 s was reached",
        "the memory limit of 100 MB was reached",
        "the analysis process was ended by a signal (Killed)",
    ]
    codes = [[each["code"] for each in kernel["diagnostics"]] for kernel in kernels]
    assert codes == [[], *[["not-checked"]] * 3, ["data-race", "invalid-comment"]]


def test_a_kernel_that_only_waits_meets_the_wall_clock(tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "src/lib.rs").write_text(HEADER + fill(name="sleeps"))
    (tmp_path / "Cargo.toml").write_text(manifest("k", "[package.metadata.cuq]\ntime-limit = 0.01\n"))
    result = cuq("check", tmp_path, env={**os.environ, **faulty_workers(tmp_path)})
    assert "still waiting after 10 times the time limit of 0.01 s" in result.stdout


def test_export_carries_on_past_a_crash(tmp_path):
    (tmp_path / "k.rs").write_text(HEADER + fill(name="before") + fill(name="crashes") + fill(name="after"))
    environment = {**os.environ, **faulty_workers(tmp_path)}
    result = cuq("export", tmp_path / "k.rs", "--out", tmp_path / "out", env=environment)
    assert [line.split(":")[0] for line in result.stdout.splitlines() if "(" not in line] == [
        "before",
        "after",
    ]
    assert "crashes: no theorem" in result.stderr
