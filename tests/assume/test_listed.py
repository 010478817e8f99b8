"""A verdict lists all that it rests on, and neither an inference nor a bound hides a bug in silence."""

import re
from pathlib import Path

import pytest

from cuq_lsp.base.text import excerpt
from cuq_lsp.report.findings import Code, Verdict
from tests.support.checking import alarms, check_text, fixed, kernel_text, labelled

KERNELS = Path(__file__).parent / "kernels"
APART, IN_BOUNDS = "buffers do not overlap", "accesses are in bounds"
NO_OVERFLOW, PANICS = "indices do not overflow", "a panic stops its thread"
TILE = """let tile: *mut u32;
asm!(".shared .align 4 .b8 tile[512];", "cvta.shared.u64 {}, tile;", out(reg64) tile);"""
HALVES = "*tile.add(t) = 1; _syncthreads(); if t < 16 { *tile.add(t) += *tile.add(t + 16); } _syncthreads();"
ONE_BLOCK = "// cuq: grid = 1, block = 32"


def check(folder, name):
    return check_text(folder, labelled(KERNELS / f"{name}.rs")[0])


def reasons(kernel):
    return {assumption.text: assumption.reason for assumption in kernel.assumptions}


@pytest.mark.parametrize(
    ("name", "text", "reason"),
    [
        ("negative_offset_as_usize", NO_OVERFLOW, "in `2 + t + shift as usize`"),
        ("stride_wraps", NO_OVERFLOW, "in `(t * stride)`"),
        ("stored_pointer_into_owner", APART, "`queue`, `queue.cursor`"),
    ],
)
def test_the_assumption_that_rules_out_a_race_is_listed(tmp_path, name, text, reason):
    kernel = check(tmp_path, name)
    assert (kernel.verdict, reasons(kernel).get(text)) == (Verdict.PROVED, reason)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("*out.add(t) += n as u32;", {IN_BOUNDS}),
        ("*out.add(t) = *input;", {IN_BOUNDS, APART}),
        ("static mut SCALE: u32 = 1; *out.add(t) = SCALE;", {IN_BOUNDS, APART}),
        ("*out.add(t) = (t / n) as u32;", {IN_BOUNDS, PANICS}),
        ("*out.add(t + n) = 1;", {IN_BOUNDS, NO_OVERFLOW}),
    ],
)
def test_only_what_is_used_is_listed(tmp_path, body, expected):
    kernel = check_text(tmp_path, kernel_text("out: *mut u32, input: *const u32, n: usize", body, ONE_BLOCK))
    assert (kernel.verdict, set(reasons(kernel))) == (Verdict.PROVED, {"block = 32, grid = 1", *expected})


def test_an_inferred_block_that_ends_in_a_partial_warp_is_reported(tmp_path):
    text, _ = labelled(KERNELS / "stride_255.rs")
    kernel = check_text(tmp_path, text)
    [note] = kernel.diagnostics
    assert (note.code, "block = 255" in note.message) == (Code.ASSUMED_LAUNCH, True)
    assert "b * 255 + t" in excerpt(text, note.related[0].span)
    for quiet in (fixed(text, kernel, "Declare launch block = 255"), text.replace("b * 255", "b * 256")):
        assert check_text(tmp_path, quiet).diagnostics == ()


@pytest.mark.parametrize(
    ("body", "block"),
    [
        ("*tile.add(t + 32) = 1; *tile.add(t) = 2; _syncthreads(); *out.add(i) = *tile.add(t + 1);", 32),
        (
            "*tile.add(t) = 1; _syncthreads(); if t % 32 == 0 { *out.add(b * 2 + t / 32) = *tile; }",
            64,
        ),
        (f"{HALVES} if t % 32 == 0 {{ *out.add(b) = *tile.add(t); }}", 32),
        (f"{HALVES} if t == 0 {{ *out.add(b) = *tile; }}", None),
    ],
    ids=["halo", "warp slots", "reduction", "no race in a larger block"],
)
def test_a_block_that_is_smaller_than_the_arrays_allow_hides_no_race_in_silence(tmp_path, body, block):
    kernel = check_text(tmp_path, kernel_text("out: *mut u32", f"{TILE} {body}"))
    notes = [(each.code, each.fixes[0].title) for each in kernel.diagnostics]
    assert notes == ([(Code.ASSUMED_LAUNCH, f"Declare launch block = {block}")] if block else [])


def test_a_race_between_tickets_is_not_assumed_away(tmp_path):
    name = "scan_lookback_relaxed_status"
    [race] = alarms(check(tmp_path, name))
    assert race.confirmed
    assert race.code in labelled(KERNELS / f"{name}.rs")[1][race.span.line]


@pytest.mark.slow
def test_an_access_that_only_a_rare_schedule_reaches_is_run(tmp_path):
    kernel = check(tmp_path, "scan_lookback_any_grid")
    assert (alarms(kernel), kernel.verdict in (Verdict.BOUNDED, Verdict.PROVED)) == ([], True)


@pytest.mark.parametrize(
    ("rare", "verdict"),
    [
        ("(n ^ n >> 15).wrapping_mul(0x2c1b_3c6d).count_ones() == 31", Verdict.UNKNOWN),
        ("n % 4 == 1 && n % 2 == 0", Verdict.BOUNDED),
    ],
    ids=["reachable", "dead"],
)
def test_a_bound_needs_each_access_to_have_run_or_to_be_dead(tmp_path, rare, verdict):
    body = f"*seen = t as u32; // cuq: allow(data-race) any will do\nif {rare} {{ *out += 1; }}"
    kernel = check_text(tmp_path, kernel_text("seen: *mut u32, out: *mut u32, n: u32", body, ONE_BLOCK))
    assert (alarms(kernel), kernel.verdict) == ([], verdict), kernel.detail


@pytest.mark.parametrize(
    "guard", ["", "if !cells.is_empty()"], ids=["a length that is not read", "a length that is read"]
)
def test_a_witness_stays_within_a_slice(tmp_path, guard):
    body = f"{guard} {{ cells.get_unchecked(500).set(t as u32); }}"
    kernel = check_text(tmp_path, kernel_text("cells: &[core::cell::Cell<u32>]", body, ONE_BLOCK))
    [race] = alarms(kernel)
    assert int(re.search(r"cells\.len\(\) = (\d+)", race.trace.launch)[1]) > 500


def test_a_race_beyond_a_stated_length_is_no_race(tmp_path):
    body = "cells.get_unchecked(t.min(n)).set(t as u32);"
    text = kernel_text("cells: &[core::cell::Cell<u32>], n: usize", body, ONE_BLOCK)
    assert check_text(tmp_path, text).verdict is Verdict.VIOLATION
    kernel = check_text(tmp_path, text.replace(ONE_BLOCK, f"{ONE_BLOCK}\n// cuq: requires cells.len() == n"))
    assert (kernel.verdict, IN_BOUNDS in reasons(kernel)) == (Verdict.PROVED, True)
