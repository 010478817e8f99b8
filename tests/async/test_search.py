"""The search finds each kind of mistake in asynchronous code and Coq replays it. Correct twins have none."""

from contextlib import closing
from dataclasses import replace

import pytest

from cuq_lsp.base.budget import Budget
from cuq_lsp.coq.checker import CoqChecker
from cuq_lsp.coq.outcome import Accepted, Refused
from cuq_lsp.coq.theorems import refutation
from cuq_lsp.search.hangs import find_hang
from cuq_lsp.search.outcome import Effort, Explored, Found
from cuq_lsp.search.recheck import ReplayResult, recheck
from cuq_lsp.search.run import run
from cuq_lsp.search.witness import Violation
from tests.support import asynchronous as a
from tests.support.asynchronous import CORRECT, FAULTY
from tests.support.searching import culprits, found, launch, search

HANGING = {
    "producer starts with the wrong parity": a.ring(first=0),
    "too many bytes expected": a.ring(expect=8),
    "too many arrivals expected": a.ring(count=2),
    "two named barriers": a.named(number=2),
}


@pytest.fixture(scope="module")
def confirm():
    with closing(CoqChecker()) as coq:
        yield lambda kernel, witness: coq.load(refutation(kernel, witness), Budget(300))


def hang(kernel):
    return find_hang(kernel, Budget(300), Effort.QUICK)


@pytest.mark.parametrize("kernel", CORRECT.values(), ids=CORRECT)
def test_a_correct_kernel_has_no_violation_and_no_hang(kernel):
    assert isinstance(search(kernel), Explored)
    assert isinstance(hang(kernel), Explored)


@pytest.mark.parametrize(("kernel", "kind"), FAULTY.values(), ids=FAULTY)
def test_each_mistake_is_found(confirm, kernel, kind):
    witness = found(kernel).witness
    assert (culprits(witness)[1].misuse or witness.violation) is kind
    assert kind is not Violation.RACE or recheck(kernel, witness) is ReplayResult.RACY
    assert isinstance(confirm(kernel, witness), Accepted)


@pytest.mark.parametrize("kernel", HANGING.values(), ids=HANGING)
def test_each_deadlock_is_found(confirm, kernel):
    outcome = hang(kernel)
    assert isinstance(outcome, Found), outcome
    assert outcome.witness.standstill.waiting
    assert isinstance(confirm(kernel, outcome.witness), Accepted)


@pytest.mark.parametrize(
    ("faulty", "correct"),
    [(a.groups(pending=2), a.groups()), (a.halo("relaxed"), a.halo()), (a.ring(release=a.RELAXED), a.ring())],
    ids=["wait", "cluster arrival", "mbarrier arrival"],
)
def test_coq_refuses_the_same_execution_of_the_correct_twin(confirm, faulty, correct):
    assert confirm(correct, found(faulty).witness) == Refused("the two events are no violation")


def test_coq_refuses_a_deadlock_in_which_a_thread_can_move(confirm):
    kernel = a.named(number=2)
    witness = hang(kernel).witness
    early = replace(witness, events=witness.events[:-1])
    assert confirm(kernel, early) == Refused("the two events are no violation")


def test_the_history_has_the_phase_of_each_wait():
    events = run(a.ring(), launch(1, 2, 5)).events
    uses = [event for event in events if event.operands[1:2] == (8 * a.EMPTY,)]
    assert [use.phase for use in uses if use.thread.rank == 0] == [0, -1, 0, 1]  # the first is its `init`
