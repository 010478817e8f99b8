"""Streams that are closed, full or narrow, and source text that a terminal would obey."""

import os
import re
import subprocess
import sys

import pytest

from cuq_lsp.cli import main
from tests.support.checking import kernel_text

SAFE = kernel_text("out: *mut u32", "*out.add(i) = 1;")
HOSTILE = kernel_text(
    "größe_名: *mut u32, other: *mut u32",
    """*größe_名 = t as u32; // \x1b[2J
    // cuq: allow(data-race) \x1b]0;title\x07 \x9b31m
    *other = t as u32;""",
    comments="// cuq: requires \x1b[31m",
)


@pytest.fixture
def shell(tmp_path):
    """Runs `cuq-lsp` on the text with the given redirections."""

    def run(text, rest, name="k.rs", **environment):
        (tmp_path / name).write_text(text)
        script = f'set -o pipefail; "$0" -m cuq_lsp check "$1" {rest}'
        command = ["bash", "-c", script, sys.executable, name]
        return subprocess.run(command, cwd=tmp_path, env={**os.environ, **environment}, capture_output=True)

    return run


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "rest", "status", "complaint"),
    [
        (SAFE, "| true", 0, b""),
        (SAFE, "--watch --format json | true", 0, b""),
        (HOSTILE, "| true", 1, b""),
        (SAFE, "2>&-", 0, b""),
        (SAFE, ">&-", 2, b"error: cannot write the output: standard output is closed\n"),
        (SAFE, "> /dev/full", 2, b"error: cannot write the output: No space left on device\n"),
        (SAFE, "&> /dev/full", 2, b""),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_only_a_finding_exits_with_1(shell, text, rest, status, complaint):
    if "/dev/full" in rest and not os.path.exists("/dev/full"):
        pytest.skip("no device that is always full")
    result = shell(text, rest)
    assert (result.returncode, result.stderr) == (status, complaint)


def test_a_fault_of_ours_exits_with_2(monkeypatch, capsys):
    monkeypatch.setattr("cuq_lsp.cli.explain.page", lambda code: {}["\x1b"])
    assert main(["explain", "data-race"]) == 2
    assert capsys.readouterr().err.endswith("error: a fault in Cuq stopped the command\n")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("form", "encoding", "name"), [("text", "cp1252", "größe_\\u540d"), ("html", "utf-8", "größe_名")]
)
def test_a_narrow_encoding_loses_nothing(shell, form, encoding, name):
    result = shell(HOSTILE, f"--format {form}", PYTHONIOENCODING="cp1252")
    assert (result.returncode, result.stderr) == (1, b"")
    assert name in result.stdout.decode(encoding)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "form"),
    [(HOSTILE, "text"), (HOSTILE, "html"), (SAFE + 'compile_error!("\x1b[2J");', "text")],
    ids=["text", "html", "compile error"],
)
def test_control_codes_never_reach_the_terminal(shell, text, form):
    result = shell(text, f"--format {form} 2>&1", name="\x1b[5mk.rs", PYTHONIOENCODING="utf-8")
    printed = result.stdout.decode()
    assert "\ufffd[5mk.rs" in printed
    assert re.findall("[\x00-\x08\x0b-\x1f\x7f-\x9f]", printed) == []
