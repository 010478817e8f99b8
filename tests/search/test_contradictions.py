"""Assumptions that nothing meets give no verdict, and say why."""

import pytest

from cuq_lsp.kernel.program import Initially
from cuq_lsp.report.findings import Verdict
from cuq_lsp.search.launches.requirements import can_all_hold
from cuq_lsp.search.verdict import NO_LAUNCH, NO_MEMORY
from tests.support.checking import alarms, check_text, kernel_text


@pytest.mark.parametrize("body", ["*p = 1;", "*p.add(i) = 1;"], ids=["racy", "safe"])
@pytest.mark.parametrize(
    ("requires", "reason"),
    [
        ("*p == 0 && *p == 1", NO_MEMORY),
        ("p[..] == 0 && p[3] == 1", NO_MEMORY),
        ("n > 5 && n < 3", NO_LAUNCH),
    ],
)
def test_the_verdict_is_unknown(tmp_path, requires, reason, body):
    kernel = check_text(tmp_path, kernel_text("p: *mut u32, n: u32", body, f"// cuq: requires {requires}"))
    assert (kernel.verdict, kernel.detail, alarms(kernel)) == (Verdict.UNKNOWN, reason, [])


@pytest.mark.parametrize(
    ("first", "second", "possible"),
    [
        ((0, 0, 4, 1), (0, 0, 4, 1), True),
        ((0, 0, 4, 1), (0, 4, 4, 2), True),
        ((0, 0, 4, 1), (1, 0, 4, 2), True),
        ((0, 0, 4, 0x0201), (0, 1, 1, 2), True),
        ((0, 0, 4, 0x0201), (0, 1, 1, 1), False),
        ((0, None, 4, 7), (0, 400, 4, 7), True),
        ((0, None, 4, 7), (0, 400, 4, 8), False),
        ((0, None, 4, 7), (0, None, 4, 8), False),
        ((0, None, 1, 7), (0, None, 2, 7), False),
        ((0, None, 4, 0), (0, None, 8, 0), True),
    ],
)
def test_cells_are_compared_byte_by_byte(first, second, possible):
    cells = [Initially(*first), Initially(*second)]
    assert can_all_hold(cells) is can_all_hold(cells[::-1]) is possible
