import pytest

from cuq_lsp.base.text import apply_edits, excerpt
from cuq_lsp.report.findings import Code, Severity, Verdict
from tests.support.checking import SAMPLES, check_text

PRELUDE = "#![no_std]\nuse core::sync::atomic::{AtomicU32, Ordering::*, fence};\n"


def function(body):
    return (
        f"{PRELUDE}pub unsafe fn f(flag: &AtomicU32, data: *mut u32, n: usize) {{ unsafe {{\n{body}\n}} }}\n"
    )


@pytest.mark.parametrize("name", ["saxpy", "flag_acquire_release"])
def test_a_correct_sample_is_silent(tmp_path, name):
    kernel = check_text(tmp_path, (SAMPLES / f"{name}.rs").read_text())
    assert (kernel.verdict, kernel.diagnostics) == (Verdict.BOUNDED, ())
    assert "assuming a correct partner" in kernel.detail


def test_each_relaxed_ordering_of_the_sample_is_reported_and_fixed(tmp_path):
    text = (SAMPLES / "flag_relaxed.rs").read_text()
    found = check_text(tmp_path, text).diagnostics
    assert [(d.code, d.severity, d.confirmed, excerpt(text, d.span)) for d in found] == [
        (Code.WEAK_ORDERING, Severity.WARNING, True, "Ordering::Relaxed")
    ] * 2
    assert [[fix.title for fix in d.fixes] for d in found] == [
        ["Strengthen to Acquire"],
        ["Strengthen to Release"],
    ]
    cured = apply_edits(text, [edit for d in found for edit in d.fixes[0].edits])
    assert check_text(tmp_path, cured).diagnostics == ()


@pytest.mark.parametrize(
    ("body", "titles"),
    [
        ("while flag.load(Relaxed) != 7 {}\n*data += 1;", ["Strengthen to Acquire"]),
        ("while flag.load(Relaxed) != 7 {}\nfence(Acquire);\n*data += 1;", []),
        ("for k in 0..n { *data.add(k) = 1; }\nflag.store(n as u32, Relaxed);", ["Strengthen to Release"]),
        ("*data = 1;\nfence(Release);\nflag.store(1, Relaxed);", []),
        ("flag.store(1, Relaxed);\n*data = 1;", []),
        ("*data = 1;\nflag.fetch_add(1, Relaxed);", []),
    ],
)
def test_only_data_on_the_guarded_side_needs_an_ordering(tmp_path, body, titles):
    kernel = check_text(tmp_path, function(body))
    assert [diagnostic.fixes[0].title for diagnostic in kernel.diagnostics] == titles
    assert kernel.verdict is (Verdict.VIOLATION if titles else Verdict.BOUNDED)


def test_a_function_that_always_panics_is_unknown(tmp_path):
    assert check_text(tmp_path, function("panic!();")).verdict is Verdict.UNKNOWN
