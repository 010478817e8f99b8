"""Lengths of raw pointers and conditions on elements, from the comment to the verdict."""

import pytest

from cuq_lsp.report.findings import Verdict
from tests.support.checking import alarms, check_text, kernel_text

ROWS = "if i < rows as usize { *out.add(i / 2) = *x.add(i * cols as usize); }"
# Thread 0 of a block writes the cell that another does only if an element is negative, or 8 or more.
SLOTS = "if t == 0 { *out.add((b as isize * 8 + *slot.add(b) as isize) as usize) = b as u32; }"
HALVES = "if t == 0 { *out.add(b * 8 + (*slot.cast::<u64>().add(b) >> 32) as usize) = b as u32; }"
SLICE_IN_MEMORY = "pub struct Io { xs: &'static [u32] }\n// cuq: requires io.xs.len() =="


def check(folder, parameters, body, comment):
    return check_text(folder, kernel_text(parameters, body, comment and f"// cuq: requires {comment}"))


@pytest.mark.parametrize("relation", ["==", ">="])
def test_a_stated_length_is_the_least_allowed_and_leaves_the_witness_small(tmp_path, relation):
    stated = f"x.len() {relation} rows * cols + 1000 && out.len() {relation} rows"
    plain, sized = (
        alarms(check(tmp_path, "x: *const u32, out: *mut u32, rows: u32, cols: u32", ROWS, comment))[0]
        for comment in ("", stated)
    )
    assert sized.trace.launch == f"{plain.trace.launch}, x.len() = 1002, out.len() = 2"


def test_a_witness_stays_within_a_stated_length(tmp_path):
    body = "*out.add(if t == 0 { 5 } else { t }) = t as u32;"
    short, long = (check(tmp_path, "out: *mut u32", body, f"out.len() == {size}") for size in (5, 6))
    assert [[each.code.value for each in alarms(kernel)].count("data-race") for kernel in (short, long)] == [
        0,
        1,
    ]


def test_a_pointer_in_a_struct_or_in_memory_has_a_length(tmp_path):
    comment = "struct Io { out: *mut u32 }\n// cuq: requires io.out.len() >= n && table[1].len() >= n"
    body = "if i < n { *io.out.add(i) = *(*table.add(1)).add(i); }"
    for io in ("Io", "&Io"):
        text = kernel_text(f"io: {io}, table: *const *const u32, n: usize", body, f"#[repr(C)] pub {comment}")
        kernel = check_text(tmp_path, text)
        assert (kernel.verdict, [each.code.value for each in alarms(kernel)].count("invalid-comment")) == (
            Verdict.PROVED,
            0,
        )


@pytest.mark.parametrize(
    ("element", "body", "comment", "verdict"),
    [
        ("u32", SLOTS, "slot[..] < 8", Verdict.PROVED),
        ("u32", SLOTS, "slot[..] <= 8", Verdict.VIOLATION),
        ("u32", SLOTS, "slot[..] * 2 + 1 < 16", Verdict.PROVED),
        ("i32", SLOTS, "slot[..] < 8", Verdict.VIOLATION),
        ("i32", SLOTS, "slot[..] >= -4 && slot[..] < 4", Verdict.PROVED),
        ("u32", HALVES, "slot[..] < 8", Verdict.PROVED),
    ],
)
def test_a_condition_on_elements_binds_proofs_and_witnesses(tmp_path, element, body, comment, verdict):
    assert check(tmp_path, f"slot: *const {element}, out: *mut u32", body, comment).verdict is verdict


@pytest.mark.parametrize(
    ("element", "complaint"), [("u32", "The kernel writes `slot`"), ("f32", "are not integers")]
)
def test_elements_that_cannot_keep_to_a_condition_are_refused(tmp_path, element, complaint):
    [found] = alarms(check(tmp_path, f"slot: *mut {element}", "*slot.add(i) = 9 as _;", "slot[..] < 8"))
    assert complaint in found.message


def test_a_power_of_two_binds_proofs_and_witnesses(tmp_path):
    body = "if i < size as usize { *out.add(i & (size as usize - 1)) = i as u32; }"
    free, bound = (
        check(tmp_path, "out: *mut u32, size: u32", body, comment)
        for comment in ("", "size.is_power_of_two()")
    )
    assert free.verdict is Verdict.VIOLATION
    assert bound.verdict in (Verdict.PROVED, Verdict.PASSED, Verdict.BOUNDED)


def test_stating_a_length_in_terms_of_the_block_keeps_what_is_inferred(tmp_path):
    body = 'asm!("bar.warp.sync 0xffffffff;"); *out.add(i) = 1;'
    kernel = check(tmp_path, "out: *mut u32", body, "out.len() >= grid.x * block.x")
    assert "block.x % 32 == 0" in [each.text for each in kernel.assumptions]


def test_the_length_of_a_slice_in_memory_is_the_one_that_the_kernel_reads(tmp_path):
    body = "if t < io.xs.len() { *out = t as u32; }"
    verdicts = [
        check_text(tmp_path, kernel_text("io: &Io, out: *mut u32", body, f"{SLICE_IN_MEMORY} {size}")).verdict
        for size in (1, 2)
    ]
    assert verdicts == [Verdict.PROVED, Verdict.VIOLATION]
