"""Kernels whose verdicts turn on details of the model or of the launch, from Rust source to verdict."""

import pytest

from cuq_lsp.report.findings import Verdict
from tests.support.checking import CLEAN, alarms, check_text, kernel_text

pytestmark = pytest.mark.slow

LAST_TICKET = """
let is_last: *mut u32;
asm!(".shared .align 4 .b8 is_last[4];", "cvta.shared.u64 {}, is_last;", out(reg64) is_last);
let blocks = _grid_dim_x() as usize;
if t == 0 {
    *results.add(b) = b as u32;
    WRITERS_FENCE;
    *is_last = (tickets.fetch_add(1, Ordering::Relaxed) as usize == blocks - 1) as u32;
}
_syncthreads();
if *is_last != 0 {
    asm!("fence.sc.gpu;");
    if t < blocks {
        *copies.add(t) = *results.add(t);
    }
}
"""

BOOL_LOCK = """
while lock.compare_exchange_weak(false, true, Ordering::Acquire, Ordering::Relaxed).is_err() {}
*total += i as u32;
lock.store(false, Ordering::Release);
"""


def last_ticket(folder, writers_fence):
    parameters = "results: *mut u32, copies: *mut u32, tickets: &AtomicU32"
    body = LAST_TICKET.replace("WRITERS_FENCE", writers_fence)
    return check_text(folder, kernel_text(parameters, body, "// cuq: block = 256"))


def test_sc_fences_order_the_threads_that_did_not_draw_the_ticket(tmp_path):
    kernel = last_ticket(tmp_path, 'asm!("fence.sc.gpu;")')
    assert (kernel.verdict in CLEAN, alarms(kernel)) == (True, [])


def test_a_release_fence_orders_only_the_thread_that_drew_it(tmp_path):
    kernel = last_ticket(tmp_path, "fence(Ordering::Release)")
    assert kernel.verdict is Verdict.VIOLATION
    assert [(alarm.code, alarm.confirmed) for alarm in alarms(kernel)] == [("weak-ordering", True)]


def test_a_spin_lock_on_a_bool_is_clean(tmp_path):
    text = kernel_text("lock: &core::sync::atomic::AtomicBool, total: *mut u32", BOOL_LOCK)
    kernel = check_text(tmp_path, text)
    assert (kernel.verdict in CLEAN, alarms(kernel)) == (True, [])


@pytest.mark.parametrize("axis", "xyz")
def test_the_grids_size_for_the_blocks_is_found_along_each_axis(tmp_path, axis):
    body = "".join(f"let {a} = _block_idx_{a}() * _block_dim_{a}() + _thread_idx_{a}();\n" for a in "xyz")
    body += "if x < nx && y < ny && z < nz { *field.add(((z * ny + y) * nx + x) as usize) *= 0.5; }"
    body = body.replace(f"_block_dim_{axis}", f"_grid_dim_{axis}")
    kernel = check_text(tmp_path, kernel_text("field: *mut f32, nx: u32, ny: u32, nz: u32", body))
    assert [(alarm.code, alarm.confirmed) for alarm in alarms(kernel)] == [("data-race", True)]
