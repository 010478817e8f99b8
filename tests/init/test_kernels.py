"""The check from Rust to Coq, on kernels written in many styles."""

import functools
from pathlib import Path

import pytest

from cuq_lsp.report.findings import CheckName, Code, Severity, Verdict
from tests.support.checking import alarms, check_file, check_text, fixed, kernel_text, labelled

HERE = Path(__file__).parent
INIT = (CheckName.INIT,)
TILE = """let tile: *mut u32;
asm!(".shared .align 4 .b8 tile[256];", "cvta.shared.u64 {}, tile;", out(reg64) tile);
"""


@functools.cache
def check(path):
    return {kernel.name: kernel for kernel in check_file(path, INIT).kernels}


@pytest.fixture
def report(tmp_path):
    return lambda text: check_text(tmp_path, text, INIT)


@pytest.mark.slow
def test_supplied_values_are_proved():
    kernels = check(HERE / "supplied.rs")
    assert len(kernels) > 20
    assert {name: each.detail for name, each in kernels.items() if each.verdict is not Verdict.PROVED} == {}


def test_each_use_is_found_once_and_confirmed():
    path = HERE / "unsupplied.rs"
    found = [alarms(kernel) for kernel in check(path).values()]
    assert [each for each in found if len(each) != 1 or not each[0].confirmed] == []
    assert {each.span.line: {each.code} for [each] in found} == labelled(path)[1]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        (
            "tail_of_a_reduction",
            "Thread 0 reads `partial[32]`, which no thread of its block has written, "
            "and the value reaches `out[0]`, when `n = 1`.",
        ),
        (
            "block_ends_within_a_warp",
            "Thread 32 shuffles from lane 16, which lies beyond the end of the block, "
            "and the value reaches `out[32]`.",
        ),
    ],
)
def test_a_message_names_the_thread_the_element_and_the_input(name, message):
    [finding] = alarms(check(HERE / "unsupplied.rs")[name])
    assert (finding.message, finding.severity) == (message, Severity.ERROR)


def test_the_picture_shows_the_read_and_the_branch():
    [finding] = alarms(check(HERE / "unsupplied.rs")["flag_set_on_one_path"])
    shown = [step.text for step in finding.trace.steps if step.in_violation]
    assert shown == ["*found → undefined", "the value decides a branch"]


def test_a_read_that_races_with_its_writer_is_left_to_the_race_check(report):
    body = TILE + "*tile.add(t) = 1; *out.add(i) = *tile.add(63 - t);"
    kernel = report(kernel_text("out: *mut u32", body, "// cuq: block = 64"))
    assert (kernel.verdict, alarms(kernel)) == (Verdict.UNKNOWN, [])


def test_unwritten_bits_that_are_masked_away_are_no_finding(report):
    body = TILE + "*tile.add(t).cast::<u16>().add(1) = 1; *out.add(i) = *tile.add(t) >> 16;"
    kernel = report(kernel_text("out: *mut u32", body, "// cuq: block = 4"))
    assert (kernel.verdict, alarms(kernel)) == (Verdict.BOUNDED, [])


@pytest.mark.parametrize(("storing", "findings"), [(1, 0), (8, 1)])
def test_a_branch_that_only_picks_a_value_does_not_use_it(report, storing, findings):
    body = f"""let (mut best, mut at) = (*out.add(i), t as u32);
    if t < 8 {{
        for distance in [4u32, 2, 1] {{
            let (mut other, mut place) = (best, at);
            asm!("shfl.sync.down.b32 {{0}}, {{0}}, {{1}}, 31, 255;", inout(reg32) other, in(reg32) distance);
            asm!("shfl.sync.down.b32 {{0}}, {{0}}, {{1}}, 31, 255;", inout(reg32) place, in(reg32) distance);
            if other > best || (other == best && place < at) {{ (best, at) = (other, place); }}
        }}
        if t < {storing} {{ *out.add(i) = at; }}
    }}"""
    kernel = report(kernel_text("out: *mut u32", body, "// cuq: block = 32"))
    assert [each.confirmed for each in alarms(kernel)] == [True] * findings
    assert kernel.verdict is not Verdict.UNKNOWN


def test_a_block_that_is_large_enough_is_inferred_and_listed(report):
    body = TILE + "if t < 64 { *tile.add(t) = 1; } _syncthreads(); *out.add(i) = *tile.add(63);"
    kernel = report(kernel_text("out: *mut u32", body))
    assert (kernel.verdict, alarms(kernel)) == (Verdict.PROVED, [])
    assert "block = 64" in [each.text for each in kernel.assumptions]


def test_a_use_that_needs_a_large_argument_is_a_warning_whose_fix_gives_a_proof(report):
    body = TILE + "if t < 32 { *tile.add(t) = 1; } _syncthreads(); *out.add(i) = 0;"
    body += "for at in 0..n as usize { *out.add(i) ^= *tile.add(at); }"
    text = kernel_text("out: *mut u32, n: u32", body, "// cuq: block = 32")
    kernel = report(text)
    [finding] = alarms(kernel)
    assert (finding.code, finding.severity) == (Code.UNINITIALISED_READ, Severity.WARNING)
    assert report(fixed(text, kernel, "Require")).verdict is Verdict.PROVED


def test_an_allowed_use_is_not_proved(report):
    body = TILE + "*out.add(i) = *tile.add(t); // cuq: allow(uninitialised-read: tile) on purpose"
    kernel = report(kernel_text("out: *mut u32", body, "// cuq: block = 4"))
    assert (kernel.verdict, alarms(kernel)) == (Verdict.BOUNDED, [])


@pytest.mark.parametrize(
    "computation",
    [
        'let y: f32; asm!("ex2.approx.f32 {}, {};", out(reg32) y, in(reg32) x);',
        "let y = core::intrinsics::expf32(x);",
    ],
)
def test_a_value_is_followed_through_a_computation_that_is_not_modelled(report, computation):
    body = f"{TILE}let x = *tile.cast::<f32>().add(t); {computation} *out.add(i) = y;"
    text = kernel_text("out: *mut f32", body, "// cuq: block = 4")
    [finding] = alarms(report(text.replace("abi_ptx,", "abi_ptx, core_intrinsics,")))
    assert (finding.code, finding.confirmed) == (Code.UNINITIALISED_READ, True)
