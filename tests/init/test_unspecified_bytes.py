"""Where the lowering cannot tell which bytes hold a value, `init` claims nothing."""

import pytest

from cuq_lsp.report.findings import CheckName, Verdict
from tests.support.checking import alarms, check_text, kernel_text

pytestmark = pytest.mark.slow

BODIES = {
    "union": "union Either { byte: u8, word: u32 } *out.add(i) = Either { byte: 1 }.word;",
    "padding": """let pairs: *mut (u8, u32);
        asm!(".shared .align 4 .b8 s[8192];", "cvta.shared.u64 {}, s;", out(reg64) pairs);
        ((*pairs.add(t)).0, (*pairs.add(t)).1) = (1, 2);
        core::ptr::copy_nonoverlapping(pairs.add(t), out.cast::<(u8, u32)>().add(i), 1);""",
}


@pytest.mark.parametrize("cause", BODIES)
def test_it_is_neither_proved_nor_flagged(cause, tmp_path):
    kernel = check_text(tmp_path, kernel_text("out: *mut u32", BODIES[cause]), (CheckName.INIT,))
    assert (kernel.verdict, alarms(kernel)) == (Verdict.UNKNOWN, [])
    assert cause in kernel.detail
