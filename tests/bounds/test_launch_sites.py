"""Needs and requirements at the launches of a cuda-oxide crate, with real cargo and Coq."""

import pytest

from cuq_lsp.report.findings import CheckName, Code, Severity, Verdict
from tests.support.checking import alarms, check_file
from tests.support.projects import dialect_package

HOST = """\
#![allow(unused)]
use cuda_device::{DisjointSlice, DynamicSharedArray, SharedArray, kernel, thread, warp};

pub struct DeviceBuffer<T>(Vec<T>);
impl<T> DeviceBuffer<T> {
    fn zeroed(_: &(), len: usize) -> Option<Self> { None }
    fn cu_deviceptr(&self) -> u64 { 0 }
}
pub struct LaunchConfig { grid_dim: (u32, u32, u32), block_dim: (u32, u32, u32) }
impl LaunchConfig {
    fn for_num_elems(n: u32) -> Self { todo!() }
}
pub struct Module;
"""
COPY = "(a: &[u32], mut c: DisjointSlice<u32>) { let i = thread::index_1d(); let at = i.get(); BODY }"
GUARDED = COPY.replace("BODY", "if let Some(cell) = c.get_mut(i) { *cell = a[at]; }")
SPARSE = COPY.replace("BODY", "if let Some(cell) = c.get_mut(i) && *cell == 1 { *cell = a[at]; }")
RAW = """(p: *mut u32, n: u32) {
    let i = thread::index_1d().get();
    if i < n as usize { unsafe { *p.add(i) = 1 } }
}"""
UNGUARDED = "(p: *mut u32, n: u32) { unsafe { *p.add(thread::index_1d().get()) = n } }"
TILED = """(p: *mut u32, n: u32) {
    static mut TILE: SharedArray<u32, 64> = SharedArray::UNINIT;
    unsafe { TILE[thread::threadIdx_x() as usize] = n };
}"""
DYNAMIC = """(p: *mut u32, n: u32) {
    unsafe { *DynamicSharedArray::<u32>::get().add(thread::threadIdx_x() as usize) = n }
}"""
BY_ARGUMENT = TILED.replace("thread::threadIdx_x()", "n")
CONFIG = "LaunchConfig::for_num_elems(n as u32)"


def buffers(a="n", n="1000"):
    zeroed = "DeviceBuffer::<u32>::zeroed"
    return f"let n = {n}; let a = {zeroed}(s, {a})?; let mut c = {zeroed}(s, n)?;"


def slices(a="n", n="1000"):
    return f"{buffers(a, n)}\nm.NAME(s, {CONFIG}, &a, &mut c);"


def pointer(a="n", n="1000", config=CONFIG):
    return f"{buffers(a, n)}\nm.NAME(s, {config}, a.cu_deviceptr() as *mut u32, n as u32);"


# Each is a comment, a kernel, and the host code that launches it.
CASES = {
    "enough": ("", GUARDED, slices()),
    "enough_for_any_size": ("", RAW, pointer(n="k")),
    "short": ("", GUARDED, slices("n - 1")),
    "short_for_any_size": ("", RAW, pointer("n - 1", "k as u32 as usize")),
    "short_and_large": ("", RAW, pointer("n - 1", "1 << 24")),
    "ragged": ("", UNGUARDED, pointer()),
    "second_is_short": ("", GUARDED, slices() + slices("n / 2")),
    "not_told": ("", GUARDED, slices("k")),
    "second_is_not_told": ("", GUARDED, slices() + slices("k")),
    "short_with_some_data": ("", SPARSE, slices("n - 1")),
    "stated_and_met": ("// cuq: requires p.len() == n", RAW, pointer()),
    "stated_and_short": ("// cuq: requires p.len() == n", RAW, pointer("n - 1")),
    "stated_and_long": ("// cuq: requires p.len() == n", RAW, pointer("n + 1")),
    "index_is_small": ("// cuq: requires n >= 1", BY_ARGUMENT, pointer(n="63")),
    "short_and_never_used": (
        "",
        RAW.replace("i < n as usize", "i < n as usize && n.count_ones() == 1"),
        pointer("n - 1"),
    ),
    "no_shared_memory": ("", DYNAMIC, pointer()),
    "block_too_large": ("// cuq: block = 64", TILED, pointer()),
}


def source(cases):
    return HOST + "".join(
        f"{comment}\n#[kernel]\npub fn {name}{kernel}\n"
        f"impl Module {{ fn {name}<A, B>(&self, _: &(), _: LaunchConfig, _: A, _: B) {{}} }}\n"
        f"pub fn launch_{name}(m: &Module, s: &(), k: usize) -> Option<()> {{\n"
        f"{host.replace('NAME', name)}\nNone }}\n"
        for name, (comment, kernel, host) in cases.items()
    )


def check(folder, cases, checks=(CheckName.BOUNDS,)):
    root = dialect_package(folder, "cuda-device", source(cases))
    return {kernel.name: kernel for kernel in check_file(root / "src" / "lib.rs", checks).kernels}


def bounds(kernel):
    return next(each for each in kernel.checks if each.name is CheckName.BOUNDS)


def about_launches(kernel):
    return [(each.text, each.reason) for each in bounds(kernel).assumptions if "so at" in each.reason]


@pytest.fixture(scope="module")
def kernels(tmp_path_factory):
    return check(tmp_path_factory.mktemp("launches"), CASES)


@pytest.mark.parametrize(
    ("name", "met"),
    [
        ("enough", "a.len() >= "),
        ("enough_for_any_size", "p.len() >= "),
        ("stated_and_met", "p.len() == n"),
        ("index_is_small", "n >= 1 && n <= 63"),
    ],
)
def test_what_every_launch_meets_is_no_longer_a_need(kernels, name, met):
    kernel = kernels[name]
    [(text, reason)] = about_launches(kernel)
    assert (bounds(kernel).verdict, kernel.needs, alarms(kernel)) == (Verdict.PROVED, (), [])
    assert text.startswith(met)
    assert reason.startswith("so at every launch")


@pytest.mark.parametrize("name", ["not_told", "second_is_not_told"])
def test_a_need_stays_unless_every_launch_meets_it(kernels, name):
    kernel = kernels[name]
    assert (bounds(kernel).verdict, about_launches(kernel), alarms(kernel)) == (Verdict.PROVED, [], [])
    assert [need.split()[0] for need in kernel.needs] == ["a.len()"]


@pytest.mark.parametrize(
    ("name", "severity", "words"),
    [
        ("short", Severity.ERROR, "`a` has 999 elements"),
        ("short_for_any_size", Severity.ERROR, "This launch breaks `p.len() >= "),
        ("short_and_large", Severity.ERROR, "`p[16777215]`, and `p` has 16777215 elements"),
        ("ragged", Severity.ERROR, "`p[1000]`, and `p` has 1000 elements"),
        ("second_is_short", Severity.ERROR, "`a` has 500 elements"),
        ("short_with_some_data", Severity.WARNING, "particular contents"),
        ("stated_and_short", Severity.ERROR, "This launch breaks `p.len() == n`"),
        ("no_shared_memory", Severity.ERROR, "`shared` has 0 elements"),
        ("block_too_large", Severity.ERROR, "This launch breaks `block.x == 64`"),
    ],
)
def test_a_launch_that_faults_is_reported_there_with_the_access(kernels, name, severity, words):
    [found] = alarms(kernels[name])
    lines = source(CASES).split("\n")
    assert (found.code, found.severity, found.confirmed) == (Code.OUT_OF_BOUNDS, severity, True)
    assert words in found.message
    assert found.span.line == max(at for at, line in enumerate(lines, 1) if f"m.{name}(" in line)
    assert kernels[name].span.line <= found.related[0].span.line < found.span.line


def test_a_broken_requirement_that_does_no_harm_is_only_mentioned(kernels):
    [(text, reason)] = about_launches(kernels["stated_and_long"])
    assert (text, alarms(kernels["stated_and_long"])) == ("p.len() == n", [])
    assert reason.startswith("not so at the launch on line")


def test_a_broken_need_is_not_proved_even_if_no_fault_is_found(kernels):
    kernel = kernels["short_and_never_used"]
    assert (bounds(kernel).verdict, alarms(kernel)) == (Verdict.UNKNOWN, [])
    assert "breaks the need `p.len() >= n" in bounds(kernel).detail


def test_an_edit_to_the_host_alone_changes_the_result(tmp_path):
    verdicts = [
        bounds(check(tmp_path, {"copy": ("", GUARDED, slices(length))})["copy"]).verdict
        for length in ("n", "n - 1", "n")
    ]
    assert verdicts == [Verdict.PROVED, Verdict.VIOLATION, Verdict.PROVED]


IN_PAIRS = RAW.replace("= 1", "= warp::shuffle_xor_sync(!0, i as u32, 1)").replace(
    "if i < n as usize {", "if i >= n as usize { return } {"
)
COUNTS_IN_A_BYTE = RAW.replace("unsafe {", "let mut k = 0u8; while (k as u32) < n { k += 1 } unsafe {")


def test_the_other_checks_judge_the_arguments_that_the_crate_passes(tmp_path):
    cases = {
        "even": ("", IN_PAIRS, pointer(n="6")),
        "odd": ("", IN_PAIRS, pointer(n="6") + pointer(n="7")),
        "unread": ("", IN_PAIRS, pointer(n="k")),
        "few": ("", COUNTS_IN_A_BYTE, pointer(n="255")),
        "many": ("", COUNTS_IN_A_BYTE, pointer(n="256")),
    }
    found = check(tmp_path, cases, (CheckName.INIT, CheckName.PROGRESS))
    assert {name: [(each.code, each.severity) for each in alarms(found[name])] for name in cases} == {
        "even": [],
        "odd": [(Code.INACTIVE_LANE, Severity.ERROR)],
        "unread": [(Code.INACTIVE_LANE, Severity.WARNING)],
        "few": [],
        "many": [(Code.DEADLOCK, Severity.ERROR)],
    }
    assert "This needs `n % 2 != 0`" in alarms(found["unread"])[0].message
    for name, assumption in (("even", "n is 6"), ("few", "n is 255")):
        assert {each.verdict for each in found[name].checks} == {Verdict.PROVED}
        assert assumption in [each.text for each in found[name].assumptions]
