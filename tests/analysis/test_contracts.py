"""A race that needs a broken contract names it, with the comment under which the kernel is proved."""

import re

import pytest

from cuq_lsp.base.text import apply_edits
from cuq_lsp.report.findings import Severity, Verdict
from tests.support.checking import CORPUS, alarms, check_text, fixed, kernel_text, labelled

OUT, TABLE = "out: *mut u32", "p: *const u32, out: *mut u32"
BLOCK = "// cuq: block = 64"


@pytest.mark.parametrize(
    ("parameters", "body", "needs", "title"),
    [
        (
            f"{OUT}, rows: usize, dim: usize, pitch: usize, first: usize",
            "if i < rows * dim { let row = i / dim; *out.add(row * pitch + first + (i - row * dim)) += 1; }",
            "`pitch < dim`",
            "Require pitch >= dim",
        ),
        (
            f"{OUT}, n: i32, ld: i32",
            "if (t as i32) < n { *out.add((b as i32 * ld + t as i32) as usize) += 1; }",
            "`ld < n`",
            "Require ld >= n",
        ),
        (
            f"{OUT}, n: usize, half: usize",
            "if i < n { *out.add(i) = 1; *out.add(half + i) = 2; }",
            "`half < n`",
            "Require half >= n",
        ),
        (
            f"{OUT}, left: usize, right: usize, ld: usize",
            "if t < left { *out.add(b * ld + t) = 1; } if t < right { *out.add(b * ld + left + t) = 2; }",
            "`ld < left + right`",
            "Require ld >= left + right",
        ),
        (
            f"{OUT}, n: usize",
            "if t * 2 < n { *out.add(b * n + t * 2) = 1; *out.add(b * n + t * 2 + 1) = 2; }",
            "`n % 2 != 0`",
            "Require n % 2 == 0",
        ),
        (
            f"{TABLE}, classes: usize",
            "*out.add(i * classes + *p.add(i) as usize) += 1;",
            "an element that breaks `p[..] < classes`",
            "Require p[..] < classes",
        ),
        (OUT, "*out.add(i) = 1; *out.add(i + 2048) = 2;", "`grid.x > 32`", "Declare launch grid = 32"),
        (
            f"{TABLE}, pitch: usize",
            "*out.add(*p.add(b) as usize * pitch + t) += 1;",
            "",
            "distinct(p)",
        ),
        (
            TABLE,
            "for j in *p.add(i)..*p.add(i + 1) { *out.add(j as usize) += 1; }",
            "a decrease in `p`",
            "Require sorted(p)",
        ),
    ],
)
def test_the_warning_has_the_contract_that_the_index_suggests(tmp_path, parameters, body, needs, title):
    text = kernel_text(parameters, body, BLOCK)
    kernel = check_text(tmp_path, text)
    [warning] = alarms(kernel)
    assert (warning.severity, warning.confirmed) == (Severity.WARNING, True)
    assert f"This needs {needs}" in warning.message
    fix = warning.fixes[-1]
    assert title in fix.title and not fix.preferred
    assert check_text(tmp_path, fixed(text, kernel, fix.title)).verdict is Verdict.PROVED


@pytest.mark.parametrize(
    "body",
    [
        "if i < n { *out.add(i) += *out.add(i + 1); }",
        "if t < n { *out.add(b * pitch + t / 2) += 1; }",
        "*out.add(*p.add(b) as usize) += 1;",
        "if t <= n { *out.add(b * n + t) += 1; }",
    ],
)
def test_a_race_that_no_contract_explains_stays_an_error(tmp_path, body):
    kernel = check_text(tmp_path, kernel_text(f"{TABLE}, n: usize, pitch: usize", body, BLOCK))
    assert Severity.ERROR in {each.severity for each in alarms(kernel)}


def test_a_contract_makes_a_warning_of_its_race_though_another_remains(tmp_path):
    body = "for j in 0..96 { *out.add(t * (n / 2) as usize + b * 96 + j) = t as u32; }\n*sum += 1;"
    strided, summed = alarms(check_text(tmp_path, kernel_text(f"{OUT}, sum: *mut u32, n: u32", body, BLOCK)))
    assert (strided.severity, summed.severity) == (Severity.WARNING, Severity.ERROR)
    assert [fix.title for fix in strided.fixes] == ["Require n >= grid.x * 192"]


def test_an_unproved_kernel_names_the_accesses_and_the_comment_that_would_prove_it(tmp_path):
    body = "*x.add(i) *= 3.0; if *x.add(i) == 1234.5 { out.add(b * pitch + t).write(1); }"
    text = kernel_text(f"x: *mut f32, {OUT}, pitch: usize", body, BLOCK)
    kernel = check_text(tmp_path, text)
    assert kernel.verdict is Verdict.UNKNOWN
    assert "the write of `out` in `out.add(b * pitch + t).write(1)`" in kernel.detail
    assert "`// cuq: requires pitch >= 64` would give one" in kernel.detail
    assert check_text(tmp_path, fixed(text, kernel, "Require pitch")).verdict is Verdict.PROVED


def test_no_launch_is_offered_that_would_leave_a_shared_array_unwritten(tmp_path):
    body = """let s: *mut u32; asm!(".shared .align 4 .b8 s[1024];", "cvta.shared.u64 {}, s;", out(reg64) s);
        *s.add(t) = 1; _syncthreads(); *out.add(t % 8) = *s.add(t) + t as u32;"""
    [race] = alarms(check_text(tmp_path, kernel_text(OUT, body)))
    assert (race.severity, race.fixes) == (Severity.ERROR, ())


@pytest.mark.parametrize(
    ("parameters", "body"),
    [
        (f"xs: &[u32], {OUT}", "*out.add(i) = xs[(i + 1) * 100_000];"),
        (
            f"{OUT}, both: u64",
            "if i < (both >> 32) as usize * (both & 0xffff_ffff) as usize { *out.add(i) = 1; }",
        ),
        (OUT, 'let x: u32; asm!("mov.u32 {}, %clock;", out(reg32) x); if x != 0 { *out.add(i) = 1; }'),
        (f"{OUT}, mode: u32", "if mode == 1 || mode == 2 { loop {} } *out.add(i) = 1;"),
    ],
)
def test_a_launch_is_found_that_reaches_the_write(tmp_path, parameters, body):
    assert check_text(tmp_path, kernel_text(parameters, body)).verdict is Verdict.PROVED


def test_the_preferred_fix_is_the_one_barrier_that_a_ring_lacks(tmp_path):
    text, _ = labelled(CORPUS / "production" / "fifo_last_step.rs")
    [race] = alarms(check_text(tmp_path, text))
    [barrier] = [fix for fix in race.fixes if fix.preferred]
    assert re.search(r"_syncthreads\(\);\s+self\.publish\(full\)", apply_edits(text, barrier.edits))
