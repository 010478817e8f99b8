"""The bounds check on Rust kernels: each kind of fault, each kind of need, and the fixes."""

import re
from pathlib import Path

import pytest

from cuq_lsp.base.text import apply_edits
from cuq_lsp.report.findings import CheckName, Severity, Verdict
from tests.support.checking import EVERY_CHECK, alarms, check_file, check_text, kernel_text

pytestmark = pytest.mark.slow

BOUNDS = (CheckName.BOUNDS,)
FAULTS, NEEDS = (Path(__file__).with_name(name) for name in ("faults.rs", "needs.rs"))


def names(path):
    return re.findall(r'"ptx-kernel" fn (\w+)', path.read_text())


@pytest.fixture(scope="module")
def faulty():
    return {kernel.name: kernel for kernel in check_file(FAULTS, BOUNDS).kernels}


@pytest.fixture(scope="module")
def correct():
    return {kernel.name: kernel for kernel in check_file(NEEDS, BOUNDS).kernels}


@pytest.mark.parametrize("name", names(FAULTS))
def test_a_fault_is_one_confirmed_finding_on_its_line(faulty, name):
    [found] = alarms(faulty[name])
    label = FAULTS.read_text().split("\n")[found.span.line - 1].partition("//~ ")[2]
    assert label == found.code + " warning" * (found.severity is Severity.WARNING)
    assert found.confirmed


@pytest.mark.parametrize("name", names(NEEDS))
def test_a_correct_kernel_is_proved_under_its_needs(correct, name):
    above = NEEDS.read_text().partition(f"fn {name}(")[0].rpartition("// needs:")[2].partition("\n")[0]
    assert correct[name].verdict is Verdict.PROVED, correct[name].detail
    assert set(correct[name].needs) == {need.strip() for need in above.split(";") if need}


def test_a_message_names_the_thread_the_element_the_size_and_the_input(faulty):
    [found] = alarms(faulty["staged_count_is_free"])
    assert found.message.startswith(
        "Thread 0 writes `staged[256]`, and `staged` has 256 elements, when `n = 257`."
    )
    assert [step.text for step in found.trace.steps if step.in_violation] == ["writes staged[256]"]


def test_the_fixes_together_leave_their_kernels_proved(faulty, tmp_path):
    fixes = {name: fixes[0] for name, kernel in faulty.items() if (fixes := alarms(kernel)[0].fixes)}
    titles = {name: fix.title for name, fix in fixes.items()}
    assert titles["guard_includes_the_end"] == "Change `<=` to `<`"
    assert titles["early_return_excludes_the_end"] == "Change `>` to `>=`"
    assert titles["inclusive_range"] == "Change `..=` to `..`"
    assert titles["shifted_row"] == "Widen to `usize` before the arithmetic"
    assert titles["no_guard"] == "Require grid.x * 256 <= n"
    assert "fallback_always_fails" not in titles
    assert all(fix.preferred != fix.title.startswith("Require") for fix in fixes.values())

    path = tmp_path / "fixed.rs"
    path.write_text(apply_edits(FAULTS.read_text(), [edit for fix in fixes.values() for edit in fix.edits]))
    after = {kernel.name: kernel.verdict for kernel in check_file(path, BOUNDS).kernels}
    assert {name for name, verdict in after.items() if verdict is Verdict.PROVED} == fixes.keys()


def test_a_proof_drops_what_the_race_proof_assumed_of_indices(tmp_path):
    body = "if i < rows as usize { *out.add((i as u32 * cols) as usize) = 0; }"
    text = kernel_text("out: *mut u32, rows: u32, cols: u32", body, "// cuq: requires cols > 0")
    dropped = {"accesses are in bounds", "indices do not overflow"}
    assert dropped <= {each.text for each in check_text(tmp_path, text).assumptions}
    assert not dropped & {each.text for each in check_text(tmp_path, text, EVERY_CHECK).assumptions}


def test_an_index_that_no_need_bounds_is_not_proved(tmp_path):
    body = "*out.add((*next).fetch_add(1, Ordering::Relaxed) as usize) = 1;"
    kernel = check_text(tmp_path, kernel_text("out: *mut u32, next: *const AtomicU32", body), BOUNDS)
    assert (kernel.verdict, alarms(kernel)) == (Verdict.BOUNDED, [])
    assert "found no length that is enough for the access to `out`" in kernel.detail


def test_an_allowed_fault_is_silent_and_never_proved(tmp_path):
    body = "// cuq: allow(out-of-bounds: x) a halo lies before it\n*out.add(i) = *x.add(i).sub(1);"
    kernel = check_text(tmp_path, kernel_text("x: *const u32, out: *mut u32", body), BOUNDS)
    assert alarms(kernel) == []
    assert kernel.verdict is not Verdict.PROVED
    assert "apart from what is allowed" in kernel.detail


def test_a_local_read_with_more_alignment_than_it_has_is_not_proved(tmp_path):
    body = "let words = [i as u32, 1, 2, 3]; *out.add(i) = *words.as_ptr().cast::<u128>();"
    kernel = check_text(tmp_path, kernel_text("out: *mut u128", body), BOUNDS)
    assert (kernel.verdict, "more alignment" in kernel.detail) == (Verdict.UNKNOWN, True)


@pytest.mark.parametrize(
    ("comment", "verdict"), [("", Verdict.UNKNOWN), ("// cuq: requires slots.len() == 6", Verdict.VIOLATION)]
)
def test_a_masked_table_is_faulted_for_its_size_only_if_that_is_stated(tmp_path, comment, verdict):
    body = """let first = keys[0] as usize & (slots.len() - 1) & !3;
    let mut j = 0;
    while j < 4 { *out.add(i) ^= slots[first + j]; j += 1; }"""
    text = kernel_text("keys: &[u32], slots: &[u32], out: *mut u32", body, comment)
    kernel = check_text(tmp_path, text, BOUNDS)
    assert kernel.verdict is verdict
    assert ("the mask of an index" in kernel.detail) == (not comment)


@pytest.mark.parametrize(
    ("guard", "verdict", "block"),
    [
        ("if _block_dim_x() != 128 { return; }", Verdict.VIOLATION, 128),
        ("assert!(_block_dim_x() == 128);", Verdict.VIOLATION, 128),
        ("if _block_dim_x() != 96 { return; }", Verdict.PROVED, 96),
        ("if _block_dim_x() == 64 { return; }", Verdict.PROVED, 127),
    ],
)
def test_the_block_that_a_kernel_insists_on_is_the_one_checked(tmp_path, guard, verdict, block):
    body = f"{guard} *tile.as_mut_ptr().add(_thread_idx_x() as usize + 1) = 1;"
    kernel = check_text(tmp_path, kernel_text("tile: &mut [u32; 128]", body), BOUNDS)
    assert kernel.verdict is verdict
    assert kernel.launch.endswith(f"block = {block}")
