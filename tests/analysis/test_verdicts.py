"""What is said beside the plain cases: conditions, allowances, inferences and gaps."""

import pytest

from cuq_lsp.base.text import excerpt
from cuq_lsp.report.findings import Code, Severity, Verdict
from tests.support.checking import SAMPLES, alarms, check_file, check_text, fixed, kernel_text

OUT = "out: *mut u32"


def codes(kernel):
    return [diagnostic.code for diagnostic in kernel.diagnostics]


@pytest.mark.parametrize("path", sorted((SAMPLES / "everyday").glob("*.rs")), ids=lambda path: path.stem)
@pytest.mark.slow
def test_the_everyday_samples_are_proved_but_for_the_racy_one(path):
    [kernel] = check_file(path).kernels
    assert kernel.verdict is (Verdict.VIOLATION if path.stem == "racy_counter" else Verdict.PROVED)


def test_a_race_names_its_threads_and_element_and_points_at_both_accesses(tmp_path):
    text = kernel_text(OUT, "let next = *out.add(t + 1);\n*out.add(t) = next + 1;", "// cuq: grid = 1")
    [race] = check_text(tmp_path, text).diagnostics
    assert (race.code, race.severity, race.confirmed) == (Code.DATA_RACE, Severity.ERROR, True)
    assert all(part in race.message.lower() for part in ("thread 0", "thread 1", "`out[1]`"))
    assert {excerpt(text, related.span) for related in race.related} == {
        "*out.add(t + 1)",
        "*out.add(t) = next + 1",
    }
    assert [thread.name for thread in race.trace.threads] == ["thread 0", "thread 1"]


def test_two_separate_bugs_each_get_a_diagnostic_and_a_fix(tmp_path):
    text = kernel_text("a: *mut u32, c: *mut u32", "*a += 1;\n*c += 2;")
    found = check_text(tmp_path, text).diagnostics
    assert [[fix.title for fix in race.fixes] for race in found] == [["Use atomic add"]] * 2


def test_a_race_that_needs_a_relation_is_a_warning_that_a_precondition_cures(tmp_path):
    text = kernel_text(
        f"{OUT}, n: usize, stride: usize", "for k in 0..n { *out.add(i * stride + k) = i as u32; }"
    )
    kernel = check_text(tmp_path, text)
    [race] = kernel.diagnostics
    assert race.severity is Severity.WARNING
    assert "stride" in race.message
    assert not any(fix.preferred for fix in race.fixes)
    assert check_text(tmp_path, fixed(text, kernel, "Require")).verdict is Verdict.PROVED


@pytest.mark.parametrize("body", ["if i > 0 { *out = 1; }", "*out = out as u32;"])
def test_writes_of_one_value_are_a_warning(tmp_path, body):
    [race] = check_text(tmp_path, kernel_text(OUT, body)).diagnostics
    assert race.severity is Severity.WARNING
    assert "same value" in race.message


def test_a_forgotten_block_index_is_pointed_out(tmp_path):
    text = kernel_text(OUT, "*out.add(t) += 1;")
    kernel = check_text(tmp_path, text)
    assert (kernel.verdict, codes(kernel)) == (Verdict.PROVED, [Code.ASSUMED_LAUNCH])
    declared = check_text(tmp_path, fixed(text, kernel, "Declare launch grid = 1"))
    assert (declared.verdict, codes(declared)) == (Verdict.PROVED, [])


@pytest.mark.parametrize(
    "line", ["// cuq: allow(data-race) rough\n*out += 1;", "*out += 1; //CUQ:Allow(data_race) rough"]
)
def test_an_allowed_race_is_silent_but_never_proved(tmp_path, line):
    kernel = check_text(tmp_path, kernel_text(OUT, line))
    assert (kernel.verdict, codes(kernel)) == (Verdict.BOUNDED, [])
    assert ("allow(data-race)", "rough") in [(one.text, one.reason) for one in kernel.assumptions]


def test_an_allow_hides_no_other_race(tmp_path):
    text = kernel_text("a: *mut u32, c: *mut u32", "// cuq: allow(data-race) rough\n*a += 1;\n*c += 2;")
    [race] = check_text(tmp_path, text).diagnostics
    assert "`*c`" in race.message


def test_an_allow_that_silences_nothing_is_reported(tmp_path):
    kernel = check_text(tmp_path, kernel_text(OUT, "// cuq: allow(data-race) old\n*out.add(i) = 1;"))
    assert (kernel.verdict, codes(kernel)) == (Verdict.PROVED, [Code.UNUSED_ALLOW])


@pytest.mark.parametrize(
    ("above", "inside"),
    [("// cuq: blok = 32", ""), ("", "// cuq: block = 32"), ("", "// cuq: allow(races) why")],
)
def test_a_mistyped_or_misplaced_comment_is_reported_on_itself(tmp_path, above, inside):
    text = kernel_text(OUT, f"{inside}\n*out.add(i) = 1;", above)
    [complaint] = check_text(tmp_path, text).diagnostics
    assert (complaint.code, excerpt(text, complaint.span)) == (Code.INVALID_COMMENT, above or inside)


@pytest.mark.parametrize(
    ("body", "comments"),
    [
        ("*out.add(i) = 1;", "// cuq: requires n > 4 && n < 3"),
        ("assert!(n != n); *out = 1;", ""),
        ('asm!("brkpt;"); *out.add(i) = 1;', ""),
    ],
)
def test_what_cannot_be_checked_is_unknown(tmp_path, body, comments):
    kernel = check_text(tmp_path, kernel_text(f"{OUT}, n: u32", body, comments))
    assert (kernel.verdict, codes(kernel)) == (Verdict.UNKNOWN, [Code.NOT_CHECKED])


def test_a_race_before_an_unsupported_construct_is_still_reported(tmp_path):
    kernel = check_text(tmp_path, kernel_text(OUT, '*out += 1; asm!("brkpt;");'))
    assert [race.code for race in alarms(kernel)] == [Code.DATA_RACE]


def test_an_atomic_says_what_it_becomes_and_what_it_orders(tmp_path):
    text = kernel_text(
        f"{OUT}, flag: &AtomicU32",
        "*out.add(i) = 1;\nif i != 0 { *out.add(i) = 2; } else { flag.store(1, Ordering::Release); }",
    )
    [store] = check_text(tmp_path, text).operations
    assert "st.release.sys" in store.ptx
    assert [excerpt(text, ordered.span) for ordered in store.orders] == ["*out.add(i) = 1"]


@pytest.mark.parametrize(
    ("index", "verdict"),
    [("t", Verdict.PROVED), ("if n * n == 1018081 { t ^ 1 } else { t }", Verdict.BOUNDED)],
)
def test_a_reference_is_proved_only_if_no_input_shares_it(tmp_path, index, verdict):
    body = f"data[t] = 1;\n_syncthreads();\n*out.add(t) = data[{index}];"
    text = kernel_text(f"data: &mut [u32; 32], {OUT}, n: usize", body, "// cuq: block = 32, grid = 1")
    assert check_text(tmp_path, text).verdict is verdict


def test_an_index_that_is_made_from_a_float_keeps_its_bounds(tmp_path):
    body = "*bins.add(i * 8 + (*x.add(i) * 8.0) as usize % 8) += 1;"
    assert check_text(tmp_path, kernel_text("x: *const f32, bins: *mut u32", body)).verdict is Verdict.PROVED
