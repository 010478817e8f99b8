"""`activemask` may give any set of lanes that holds one's own."""

import pytest

from cuq_lsp.kernel.stmt import Meet
from cuq_lsp.kernel.walk import statements
from cuq_lsp.lower import Lowerer
from cuq_lsp.report.findings import CheckName, Code, Severity, Verdict
from tests.support.checking import alarms, check_text, kernel_text
from tests.support.projects import compile_only_unit

pytestmark = pytest.mark.slow

PRELUDE = """
let active = || { let m: u32; asm!("activemask.b32 {};", out(reg32) m); m };
let sync = |m: u32| asm!("bar.warp.sync {};", in(reg32) m);
let shuffle = |m: u32, x: u32, lane: u32| {
    let y: u32;
    asm!("shfl.sync.idx.b32 {}, {}, {}, 31, {};", out(reg32) y, in(reg32) x, in(reg32) lane, in(reg32) m);
    y
};
let lane = t as u32 % 32;
"""
AGGREGATED = """if *xs.add(i) > 0 {
    let m = active();
    let (leader, mut first) = (m.trailing_zeros(), 0);
    if lane == leader { first = count.fetch_add(m.count_ones(), Ordering::Relaxed); }
    let slot = shuffle(m, first, leader) + (m & ((1 << lane) - 1)).count_ones();
    *out.add(i) = slot;
}"""


def check(folder, body, *checks):
    parameters = "out: *mut u32, xs: *const u32, count: &AtomicU32"
    return check_text(folder, kernel_text(parameters, PRELUDE + body, "// cuq: block = 32, grid = 1"), checks)


def test_an_operation_over_the_active_lanes_neither_diverges_nor_hangs(tmp_path):
    races, init, progress = check(
        tmp_path, AGGREGATED, CheckName.RACES, CheckName.INIT, CheckName.PROGRESS
    ).checks
    assert races.verdict is progress.verdict is Verdict.PROVED
    assert init.verdict is Verdict.BOUNDED
    assert "each lane is alone" in init.detail


@pytest.mark.parametrize(
    "parting",
    [
        "if lane < 7 { sync(m); }",
        "for _ in 0..lane { sync(m); }",
        "if lane > 0 { while *xs > 0 {} } sync(m);",
    ],
)
def test_a_mask_that_a_branch_has_outdated_may_still_diverge(tmp_path, parting):
    path = tmp_path / "kernel.rs"
    path.write_text(
        kernel_text(
            "out: *mut u32, xs: *const u32", f"{PRELUDE} let m = active(); sync(m); {parting} *out = 1;"
        )
    )
    compiled = compile_only_unit(path)
    body = Lowerer(compiled).lower(compiled.kernels[0]).kernel.body
    assert sum(isinstance(stmt, Meet) for stmt in statements(body)) == 1


@pytest.mark.parametrize(
    ("body", "code"),
    [
        ("*out.add(i) = shuffle(active(), *xs.add(i), 0);", Code.INACTIVE_LANE),
        ("*out.add(2 * i) = 1; sync(active()); *out.add(2 * i + 1) = *out.add(2 * (i ^ 1));", Code.DATA_RACE),
    ],
)
def test_counting_on_other_lanes_to_be_active_is_a_warning(tmp_path, body, code):
    [found] = alarms(check(tmp_path, body, CheckName.RACES, CheckName.INIT))
    assert (found.code, found.severity, found.confirmed) == (code, Severity.WARNING, True)
    assert "alone in its `activemask`" in found.message


def test_an_election_among_the_active_lanes_is_in_bounds(tmp_path):
    body = """if t >= 16 {
        let (mask, one): (u32, u32);
        asm!("activemask.b32 {};", out(reg32) mask);
        asm!("{{ .reg .pred p; elect.sync _|p, {}; selp.u32 {}, 1, 0, p; }}",
            in(reg32) mask, out(reg32) one);
        if one == 1 { *out = 1; }
    }"""
    text = kernel_text("out: *mut u32", body, "// cuq: block = 32, grid = 1")
    assert check_text(tmp_path, text, (CheckName.BOUNDS,)).verdict is Verdict.PROVED
