"""Pointers that a kernel reads at computed places, as batched BLAS passes them."""

import pytest

from cuq_lsp.report.findings import Severity, Verdict
from tests.support.checking import EVERY_CHECK, alarms, check_text, fixed, kernel_text

ARRAY = "ys: *const *mut u32"
DISTINCT = "// cuq: block = 64, requires distinct(ys)"
JOB = "#[repr(C)] pub struct Job { src: *const u32, dst: *mut u32, n: u32 }"


@pytest.mark.parametrize(
    "body",
    [
        "*(*ys.add(b)).add(t) += 1;",
        "let y = *ys.add(b); if !y.is_null() { *y.wrapping_add(t) += 1; }",
        "let mut y = (*ys.add(b)).add(t); for _ in 0..b { *y += 1; y = y.add(64); }",
    ],
)
def test_each_pointer_leads_to_an_allocation_of_its_own(tmp_path, body):
    assert check_text(tmp_path, kernel_text(ARRAY, body, DISTINCT)).verdict is Verdict.PROVED


@pytest.mark.parametrize(
    "body",
    [
        "*(*ys.add(b / 2)).add(t) += 1;",
        "*(*ys.add(b)).wrapping_add(t / 2) += 1;",
        "let first = *(*ys).add(t); *(*ys.add(b)).add(t) += first;",
        "let y = *ys.add(b); if y as usize % 16 != 0 { *y += 1; }",
    ],
)
def test_a_race_within_an_allocation_is_an_error(tmp_path, body):
    [race] = alarms(check_text(tmp_path, kernel_text(ARRAY, body, DISTINCT)))
    assert (race.severity, race.confirmed) == (Severity.ERROR, True)
    assert "`ys[..][0]`" in race.message


@pytest.mark.parametrize(("entry", "verdict"), [("b", Verdict.PROVED), ("b / 2", Verdict.VIOLATION)])
def test_a_table_may_hold_its_addresses_as_numbers(tmp_path, entry, verdict):
    text = kernel_text("ys: *const u64", f"*(*ys.add({entry}) as *mut u32).add(t) += 1;", DISTINCT)
    assert check_text(tmp_path, text).verdict is verdict


def test_pointers_may_repeat_until_a_comment_says_otherwise(tmp_path):
    text = kernel_text(
        "jobs: *const Job", "let job = &*jobs.add(b); *job.dst.add(t) += *job.src.add(t);", JOB
    )
    repaired = fixed(text, check_text(tmp_path, text), "Require distinct(jobs[..].dst)")
    races, bounds, *_ = check_text(tmp_path, repaired, EVERY_CHECK).checks
    assert (races.verdict, bounds.verdict) == (Verdict.PROVED, Verdict.UNKNOWN)
    assert any("separate allocations" in each.text for each in races.assumptions)


@pytest.mark.parametrize(
    ("parameters", "body"),
    [
        ("ys: *mut *mut u32, p: *mut u32", "*ys.add(i) = p; **ys.add(i) += 1;"),
        (
            "lists: *const *mut Node",
            "let mut n = *lists.add(i); while !n.is_null() { (*n).seen = 1; n = (*n).next; }",
        ),
    ],
)
def test_pointers_that_may_lead_anywhere_are_not_followed(tmp_path, parameters, body):
    text = kernel_text(parameters, body, "pub struct Node { next: *mut Node, seen: u32 }")
    assert check_text(tmp_path, text).verdict not in (Verdict.PROVED, Verdict.PASSED, Verdict.BOUNDED)
