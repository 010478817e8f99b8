"""Whatever happens to Coq, the answer is never a wrong one and the next job works."""

import shutil
import threading
from contextlib import closing

import psutil
import pytest

from cuq_lsp.base.budget import Budget, Cancelled
from cuq_lsp.coq.checker import CoqChecker
from cuq_lsp.coq.outcome import Accepted, Refused, Unavailable
from cuq_lsp.coq.theorems import Script

TRUE = Script((), "Theorem twice : 1 + 1 = 2. Proof. reflexivity. Qed.")
FALSE = Script((), "Theorem twice : 1 + 1 = 3. Proof. reflexivity. Qed.")
ENDLESS = Script((), "Eval vm_compute in Pos.iter negb true (2 ^ 60).")


@pytest.fixture(scope="module")
def own():
    """A checker, and a way to find its process and no other."""
    others = set(psutil.Process().children())
    with closing(CoqChecker(megabytes=400)) as checker:

        def coq():
            assert checker.load(TRUE, Budget()) == Accepted()
            children = set(psutil.Process().children()) - others
            return next(child for child in children if "-emacs" in child.cmdline())

        yield checker, coq


def test_jobs_leave_nothing_behind(own):
    checker, coq = own
    first = coq()
    assert isinstance(checker.load(FALSE, Budget()), Refused)
    assert isinstance(checker.load(Script((), "Check twice."), Budget()), Refused)
    assert isinstance(checker.load(Script((), "Goal False."), Budget()), Refused)
    assert isinstance(checker.load(Script((), "(* open"), Budget()), Refused)
    assert coq() == first


def test_a_long_job_runs_out_of_time(own):
    checker, coq = own
    coq()
    assert checker.load(ENDLESS, Budget(0.2)) == Unavailable("Coq ran out of time")
    assert isinstance(checker.load(FALSE, Budget()), Refused)
    coq()


@pytest.mark.parametrize("script", [ENDLESS, TRUE])
@pytest.mark.parametrize("polls", [1, 2, 3])
def test_cancelling_never_shifts_the_answers(own, script, polls):
    checker, coq = own
    coq()
    answers = iter([False] * polls)
    try:
        outcome = checker.load(script, Budget(cancelled=lambda: next(answers, True)))
    except Cancelled:
        outcome = None
    assert outcome is None or (script is TRUE and outcome == Accepted())
    assert isinstance(checker.load(FALSE, Budget()), Refused)


def test_killed_while_working(own):
    checker, coq = own
    threading.Timer(0.1, coq().kill).start()
    outcome = checker.load(ENDLESS, Budget(20))
    assert isinstance(outcome, Unavailable)
    coq()


def test_killed_while_idle(own):
    _, coq = own
    first = coq()
    first.kill()
    while first.status() != psutil.STATUS_ZOMBIE:
        pass
    assert coq() != first


@pytest.mark.slow
def test_a_hung_coq_is_replaced(own):
    checker, coq = own
    first = coq()
    first.suspend()
    assert checker.load(TRUE, Budget(0.2)) == Unavailable("Coq ran out of time")
    assert not first.is_running()
    coq()


@pytest.mark.slow
def test_memory_is_limited(own):
    checker, coq = own
    hungry = Script((), "Eval vm_compute in length (Pos.iter (cons tt) [] (2 ^ 27)).")
    assert checker.load(hungry, Budget()) == Unavailable("Coq needed more than 400 MB")
    coq()


def test_its_folder_may_be_deleted(own):
    _, coq = own
    first = coq()
    shutil.rmtree(first.cwd())
    assert coq() != first


def test_without_coq(tmp_path):
    outcome = CoqChecker(str(tmp_path / "coqc")).load(TRUE, Budget())
    assert isinstance(outcome, Unavailable)
    assert "apt install coq" in outcome.reason


def test_an_old_coq(tmp_path):
    for name in ("coqc", "coqtop"):
        (tmp_path / name).write_text("#!/bin/sh\necho The Coq Proof Assistant, version 8.11.0\n")
        (tmp_path / name).chmod(0o755)
    assert "8.11.0 is older than 8.16" in CoqChecker(str(tmp_path / "coqtop")).load(TRUE, Budget()).reason
