"""A long function that only computes gives arbitrary numbers. One that does more is lowered in full."""

import pytest

from cuq_lsp.kernel.stmt import Havoc
from cuq_lsp.kernel.walk import statements
from cuq_lsp.lower import Lowerer
from cuq_lsp.lower.interpreter import summaries
from cuq_lsp.report.findings import CheckName, Code, Verdict
from tests.support.checking import alarms, check_text, kernel_text
from tests.support.lowering import compile_text, refusals

HELPERS = """
#[inline(never)]
fn stir(state: &mut [u32; 4], words: &[u32; 4]) -> u32 {
    state[0] ^= state[1].rotate_left(7).wrapping_add(words[2]);
    state[1] = state[0] << 3;
    state[0] + words[0]
}
#[inline(never)]
fn look_up(state: &mut [u32; 4], at: u32) { state[0] = state[at as usize]; }
#[inline(never)]
fn unchecked(state: &[u32; 4], at: u32) -> u32 { unsafe { *state.get_unchecked(at as usize) } }
#[inline(never)]
fn row() -> u32 { unsafe { _thread_idx_y() as u32 } }
#[inline(never)]
fn wait(state: &mut [u32; 4]) { state[0] += 1; unsafe { _syncthreads() } }
"""
START = "let mut state = [1, 2, *out.add(i), t as u32];\n"


@pytest.fixture(autouse=True)
def every_function_is_long(monkeypatch):
    monkeypatch.setattr(summaries, "_LEAST_BLOCKS", 0)


def text_of(body):
    return kernel_text("out: *mut u32", START + body) + HELPERS


@pytest.mark.parametrize(
    ("call", "arbitrary"),
    [
        ("stir(&mut state, &[5; 4]); stir(&mut state, &[6; 4]);", 6),
        ("stir(&mut *out.cast(), &state);", 0),
        ("look_up(&mut state, 1);", 0),
        ("state[0] = unchecked(&state, 1);", 0),
        ("wait(&mut state);", 0),
    ],
)
def test_only_computing_on_the_threads_own_numbers_is_left_out(tmp_path, call, arbitrary):
    compiled = compile_text(tmp_path, text_of(f"{call} *out.add(i) = state[0];"))
    lowered = Lowerer(compiled).lower(compiled.kernels[0])
    assert not refusals(lowered)
    assert sum(isinstance(each, Havoc) for each in statements(lowered.kernel.body)) == arbitrary


@pytest.mark.parametrize(("element", "verdict"), [(3, Verdict.PROVED), (1, Verdict.UNKNOWN)])
def test_a_number_that_it_does_not_write_is_still_known(tmp_path, element, verdict):
    body = f"stir(&mut state, &[5; 4]); *out.add(i - t + state[{element}] as usize) = state[0];"
    assert check_text(tmp_path, text_of(body)).verdict is verdict


@pytest.mark.parametrize(
    "value",
    [
        "state[0] = row();",
        "state[0] = stir(&mut state, &[_thread_idx_y() as u32; 4]);",
        'asm!("brev.b32 {}, {};", out(reg32) state[0], in(reg32) _thread_idx_y());',
    ],
)
def test_an_index_that_only_it_uses_is_still_read(tmp_path, value):
    assert check_text(tmp_path, text_of(f"{value} *out.add(i) = state[0];")).verdict is Verdict.VIOLATION


def test_a_lane_is_no_read_of_the_other_axes(tmp_path):
    lane = 'asm!("{{ .reg .b32 l; mov.b32 l, %laneid; brev.b32 {}, l; }}", out(reg32) state[0]);'
    assert check_text(tmp_path, text_of(f"{lane} *out.add(i) = state[0];")).verdict is Verdict.PROVED


@pytest.mark.parametrize(
    ("use", "codes"),
    [
        ("state[1] = *s; *out.add(i) = stir(&mut state, &[5; 4]);", [Code.UNINITIALISED_READ]),
        ("*out.add(i) = stir(&mut [*s; 4], &[5; 4]);", [Code.UNINITIALISED_READ]),
        ("state[2] = *s; *out.add(i) = stir(&mut state, &[5, *s, 5, 5]);", []),
    ],
)
def test_what_nobody_wrote_reaches_the_results_that_depend_on_it(tmp_path, use, codes):
    shared = 'let s: *mut u32; asm!(".shared .align 4 .b8 s[16];", "cvta.shared.u64 {}, s;", out(reg64) s);'
    report = check_text(tmp_path, text_of(shared + use), (CheckName.INIT,))
    assert [alarm.code for alarm in alarms(report)] == codes
