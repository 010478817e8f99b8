"""What a reader sees while `check` still runs, and after it is interrupted."""

import contextlib
import json
import os
import pty
import signal
import subprocess
import sys

import pytest

from tests.support.faults import faulty_workers, slow_theory
from tests.support.programs import HEADER, RACY_FILL, SAFE_FILL, fill

pytestmark = pytest.mark.slow


@contextlib.contextmanager
def running(folder, environment, *flags, stderr=subprocess.PIPE):
    """A run that prints too little ends at the timeout, which also passes signals on."""
    command = [
        "timeout",
        "--foreground",
        "300",
        sys.executable,
        "-m",
        "cuq_lsp",
        "check",
        "--checks",
        "races",
        *flags,
    ]
    options = {"cwd": folder, "env": os.environ | environment, "stdout": subprocess.PIPE, "stderr": stderr}
    with subprocess.Popen(command, text=True, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def comes(text, stream):
    return any(text in line for line in stream)


def test_a_finding_is_printed_while_another_crate_runs_and_an_interruption_adds_the_totals(tmp_path):
    (tmp_path / "a.rs").write_text(RACY_FILL)
    (tmp_path / "b.rs").write_text(HEADER + fill(name="sleeps"))
    with running(tmp_path, faulty_workers(tmp_path), "a.rs", "b.rs") as process:
        assert comes("error[data-race]", process.stdout)
        process.terminate()
        rest = process.stdout.read()
        assert process.wait() == 130
    assert "interrupted" in rest and "1 violation" in rest.splitlines()[-1]


def test_a_terminal_gets_a_bar_and_an_interrupted_document_is_whole(tmp_path):
    (tmp_path / "a.rs").write_text(SAFE_FILL)
    (tmp_path / "b.rs").write_text(HEADER + fill(name="sleeps"))
    ours, theirs = pty.openpty()
    environment = faulty_workers(tmp_path) | {"TERM": "xterm", "COLUMNS": "120"}
    with running(tmp_path, environment, "--format", "json", "a.rs", "b.rs", stderr=theirs) as process:
        os.close(theirs)
        drawn = b""
        while b"Checking sleeps" not in drawn:
            drawn += os.read(ours, 4096)
        process.send_signal(signal.SIGINT)
        document = json.loads(process.stdout.read())
        assert process.wait() == 130
    os.close(ours)
    assert b"50%" in drawn
    assert [(each["verdict"], each["detail"][:10]) for each in document["kernels"]] == [
        ("proved", "Coq proved"),
        ("unknown", "the run wa"),
    ]
    assert "1 of 2 crates unfinished" in document["errors"][0]["message"]


def test_findings_come_before_the_theory_is_built_and_are_confirmed_after(tmp_path):
    (tmp_path / "a.rs").write_text(SAFE_FILL)
    (tmp_path / "b.rs").write_text(RACY_FILL)
    with running(tmp_path, slow_theory(tmp_path, tmp_path / "built"), "--no-cache") as process:
        assert comes("not confirmed by Coq", process.stdout)
        assert comes("building its theory", process.stderr)
        (tmp_path / "built").touch()
        rest = process.stdout.read()
        assert process.wait() == 1
    assert "error[" not in rest and "Coq has replayed it" in rest
    assert rest.endswith("2 kernels: 1 proved, 1 violation\n")
