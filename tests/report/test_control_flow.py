"""A witness says in which round of a loop each step is, and where its threads parted."""

import pytest

from tests.support.checking import check_text, kernel_text

pytestmark = pytest.mark.slow

ROTATE = "{ *a.add(t) = 1; _syncthreads(); *out.add(t) += *a.add(1 - t); }"


def finding(folder, body):
    text = kernel_text("a: *mut u32, out: *mut u32, n: u32", body, "// cuq: block = 2, grid = 1")
    return check_text(folder, text).diagnostics[0]


@pytest.mark.parametrize("loop", ["for _ in 0..n", "for _ in 0..2"])
def test_a_race_between_two_rounds(tmp_path, loop):
    found = finding(tmp_path, f"{loop} {ROTATE}")
    assert "between the read in one round of the loop and the write in the next" in found.message
    rounds = {(step.kind, step.loop_round) for step in found.trace.steps}
    assert rounds == {("barrier", 1), ("load", 1), ("store", 2)}


def test_a_race_within_a_later_round(tmp_path):
    body = "for k in 0..n { _syncthreads(); if k == 2 { *a.add(t) = *a.add(1 - t); } }"
    found = finding(tmp_path, body)
    assert "no barrier lies between the two" in found.message
    assert [step.loop_round for step in found.trace.steps if step.in_violation] == [3, 3]


@pytest.mark.parametrize(
    ("body", "choices"),
    [
        (
            "if t == 0 { *a = 1 } else { *out = *a }",
            {"thread 0": "t == 0 is true", "thread 1": "t == 0 is false"},
        ),
        ("match t { 1 => *a = 1, _ => {} } *out.add(t) = *a;", {"thread 1": "t matches 1"}),
        ("if n > 0 { if t < 1 { _syncthreads(); } } _syncthreads();", {"thread 0": "t < 1 is true"}),
        ("if n > 0 { *a.add(t) = 1 } *out.add(t) = *a.add(1 - t);", {}),
    ],
)
def test_only_a_branch_that_can_part_the_threads_is_shown(tmp_path, body, choices):
    trace = finding(tmp_path, body).trace
    branches = (step for step in trace.steps if step.kind == "branch")
    assert {trace.threads[step.thread].name: step.text for step in branches} == choices
    assert all(trace.steps[end].in_violation for end in trace.missing_link or ())
