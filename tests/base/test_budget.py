import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from cuq_lsp.base.budget import Budget, Cancelled, OutOfTime
from cuq_lsp.base.process import run

BUSY = "import time\nwhile time.process_time() < {}: pass"


def compute(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        pass


def spent(budget):
    return budget.seconds - budget.left().processor


def test_waiting_for_a_turn_on_the_processor_costs_nothing():
    budget = Budget(0.3)
    time.sleep(0.4)
    budget.check()


def test_computing_runs_out_of_time_and_stays_out():
    budget = Budget(0.05)
    compute(0.07)
    for _ in range(2):
        with pytest.raises(OutOfTime, match=r"the time limit of 0\.05 s was reached"):
            budget.check()


def test_a_grandchild_that_still_runs_is_counted():
    parent = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {BUSY.format(600)!r}])"
    with pytest.raises(OutOfTime, match="was reached"):
        run([sys.executable, "-c", parent], Budget(0.8))


def test_a_child_counts_for_the_thread_that_started_it_and_the_budget_that_it_got():
    ours, theirs = Budget(), Budget()
    with ThreadPoolExecutor(1) as thread:
        thread.submit(run, [sys.executable, "-c", BUSY.format(0.3)], theirs).result()
    assert spent(ours) < 0.1 < 0.2 < spent(theirs)


def test_set_up_counts_against_its_own_budget_alone():
    budget, other = Budget(), Budget()
    with budget.off_the_clock() as set_up:
        run([sys.executable, "-c", BUSY.format(0.2)], set_up)
        with set_up.off_the_clock():
            compute(0.3)
        assert spent(budget) < 0.05 < 0.1 < spent(set_up) < 0.45
    assert spent(other) < 0.05
    compute(0.1)
    assert 0.09 < spent(budget) < 0.2


def test_set_up_can_be_cancelled():
    with pytest.raises(Cancelled), Budget(cancelled=lambda: True).off_the_clock() as set_up:
        set_up.check()
