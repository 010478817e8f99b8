import subprocess
import sys

import psutil
import pytest

from cuq_lsp.base.budget import Budget, Cancelled, OutOfTime
from cuq_lsp.base.process import ToolMissing, run, run_watching

SLEEPER = "import time; time.sleep(600)"
# Starts a grandchild, writes both process ids to a file, and waits.
FAMILY = f"""
import os, subprocess, sys
grandchild = subprocess.Popen([sys.executable, "-c", {SLEEPER!r}])
with open(sys.argv[1] + ".part", "w") as ids:
    print(os.getpid(), grandchild.pid, file=ids)
os.rename(sys.argv[1] + ".part", sys.argv[1])
grandchild.wait()
"""


def assert_family_ends(ids):
    patience = Budget(30)
    for pid in map(int, ids.read_text().split()):
        while psutil.pid_exists(pid) and is_running(pid):
            patience.check()


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_arguments_reach_the_child_as_they_are():
    words = ["a b", "$HOME", "; echo", "é"]
    program = "import sys; print(*sys.argv[1:], sys.stdin.read(), sep='|'); sys.exit(3)"
    finished = run([sys.executable, "-X", "utf8", "-c", program, *words], Budget(), stdin="in")
    assert (finished.status, finished.stdout) == (3, "a b|$HOME|; echo|é|in\n")


def test_a_missing_program_is_named(tmp_path):
    with pytest.raises(ToolMissing, match="absent"):
        run([tmp_path / "absent"], Budget())


def test_a_hung_child_runs_out_of_time():
    with pytest.raises(OutOfTime, match="still waiting"):
        run(["sleep", "600"], Budget(0.05))


def test_each_line_is_reported_once():
    lines = []
    program = "import sys, time\nfor n in range(3): print(n, file=sys.stderr, flush=True); time.sleep(0.08)"
    run_watching([sys.executable, "-c", program], Budget(), lines.append)
    assert [line for line in lines if line] == ["0", "1", "2"]


def test_cancelling_ends_grandchildren(tmp_path):
    ids = tmp_path / "ids"
    with pytest.raises(Cancelled):
        run([sys.executable, "-c", FAMILY, ids], Budget(cancelled=ids.exists))
    assert_family_ends(ids)


def test_children_die_with_a_killed_parent(tmp_path):
    ids = tmp_path / "ids"
    program = f"""
import os, sys, time
from cuq_lsp.base.process import start
start([sys.executable, "-c", {FAMILY!r}, sys.argv[1]])
while not os.path.exists(sys.argv[1]):
    time.sleep(0.01)
os.kill(os.getpid(), 9)
"""
    subprocess.run([sys.executable, "-c", program, ids], check=False, timeout=60)
    assert_family_ends(ids)
