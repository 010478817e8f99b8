"""Each kernel in `kernels/` ends in the word for what `progress` must say of it."""

import functools
from pathlib import Path

import pytest

from cuq_lsp.base.text import apply_edits
from cuq_lsp.report.findings import CheckName, Code, Severity, Verdict
from cuq_lsp.report.picture.text import table
from tests.support.checking import EVERY_CHECK, alarms, check_file, check_text, kernel_text

KERNELS = Path(__file__).with_name("kernels")
FILES = sorted(path.stem for path in KERNELS.glob("*.rs") if path.stem != "common")
PROGRESS = (CheckName.PROGRESS,)
SEVERITIES = {"may_hang": Severity.WARNING, "hangs": Severity.ERROR}

pytestmark = pytest.mark.slow


@functools.cache
def reports(stem):
    return {kernel.name: kernel for kernel in check_file(KERNELS / f"{stem}.rs", PROGRESS).kernels}


def outcome(kernel):
    [check] = kernel.checks
    for word, severity in SEVERITIES.items():
        if [(each.code, each.severity, each.confirmed) for each in alarms(kernel)] == [
            (Code.DEADLOCK, severity, True)
        ]:
            return word
    assert not alarms(kernel), kernel.name
    return "proved" if check.verdict is Verdict.PROVED else "unproved"


@pytest.mark.parametrize("stem", FILES)
def test_each_kernel_gets_what_its_name_says(stem):
    found = {name: outcome(kernel) for name, kernel in reports(stem).items()}
    assert found
    assert {name: word for name, word in found.items() if not name.endswith(f"_{word}")} == {}


@pytest.mark.parametrize(
    ("stem", "name", "words"),
    [
        ("locks", "never_released_hangs", "set that value, and has returned"),
        ("locks", "opposite_orders_hangs", "set that value, and waits for `"),
        ("locks", "barrier_under_lock_hangs", "waits at a block barrier for thread"),
        ("locks", "taken_twice_hangs", "it set that value itself"),
        ("flags", "unset_on_one_path_hangs", "no thread has written it"),
        ("blocks", "look_ahead_may_hang", "block 1 need not start"),
        ("loops", "byte_counter_hangs", "never leaves this loop"),
        ("loops", "continue_skips_next_job_hangs", "never leaves this loop"),
        ("lanes", "ring_hangs", "for thread 1, which waits for thread 2, which waits for thread 0"),
    ],
)
def test_a_hang_says_who_waits_and_why(stem, name, words):
    [diagnostic] = alarms(reports(stem)[name])
    assert words in diagnostic.message
    assert "<- stuck" in table(diagnostic.trace)


@pytest.mark.parametrize(
    ("name", "assumption"),
    [
        ("look_back_proved", "blocks start in the order of their numbers"),
        ("look_back_by_ticket_proved", None),
        ("look_ahead_in_small_grid_proved", "all blocks are resident together"),
        ("undeclared_grid_barrier_proved", "all blocks are resident together"),
        ("grid_barrier_proved", "a cooperative launch"),
    ],
)
def test_a_proof_lists_which_blocks_must_run(name, assumption):
    texts = [each.text for each in reports("blocks")[name].assumptions]
    listed = [text for text in texts if text.startswith(("blocks start", "all blocks", "a cooperative"))]
    assert listed == ([assumption] if assumption else [])


WAITS_FOR_LAST_BLOCK = """
if t == 0 && b + 1 == _grid_dim_x() as usize { flag.store(1, Ordering::Release); }
if t == 0 && b == 0 { while flag.load(Ordering::Acquire) == 0 {} }
"""


def test_declaring_a_kernel_cooperative_ends_its_warning(tmp_path):
    text = kernel_text("flag: &AtomicU32", WAITS_FOR_LAST_BLOCK)
    [warning] = alarms(check_text(tmp_path, text, PROGRESS))
    [fix] = warning.fixes
    assert (warning.code, fix.title) == (Code.DEADLOCK, "Declare cooperative")
    assert check_text(tmp_path, apply_edits(text, fix.edits), PROGRESS).diagnostics == ()


@pytest.mark.parametrize("mask", ["0xffffu32", "if t == 5 { 0 } else { 1u32 << t }"])
def test_a_lane_outside_its_own_mask_is_one_divergence(tmp_path, mask):
    body = f'asm!("bar.warp.sync {{}};", in(reg32) {mask}); *out.add(i) = 1;'
    [error] = alarms(
        check_text(tmp_path, kernel_text("out: *mut u32", body, "// cuq: block = 32"), EVERY_CHECK)
    )
    assert (error.code, error.confirmed) == (Code.BARRIER_DIVERGENCE, True)
    assert "leaves out its own lane" in error.message


def test_a_proof_beside_a_race_that_is_not_ruled_out_lists_that_premise(tmp_path):
    body = """
    if t == 0 { flag.store(1, Ordering::Release); }
    while flag.load(Ordering::Acquire) == 0 {}
    *out.add(INDEX) = t as u32;"""
    scrambled = "(t.wrapping_mul(t).wrapping_add(t) / 2) % _block_dim_x() as usize"
    comments = "// cuq: grid = 1\n// cuq: requires block.x.is_power_of_two() && block.x >= 2"

    def progress(index):
        text = kernel_text("out: *mut u32, flag: &AtomicU32", body.replace("INDEX", index), comments)
        kernel = check_text(tmp_path, text, PROGRESS)
        return kernel.checks[0].verdict, "there is no data race" in [each.text for each in kernel.assumptions]

    assert progress(scrambled) == (Verdict.PROVED, True)
    assert progress("0") == (Verdict.BOUNDED, False)
