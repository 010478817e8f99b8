"""`check --fix` where a fix that suits one kernel would harm another, the compiled code or the file."""

import json
import os

import pytest

from cuq_lsp.base.text import apply_edits
from cuq_lsp.checks.races import decide
from cuq_lsp.cli import fixing, main
from cuq_lsp.report.findings import Verdict
from tests.support.checking import HEADER, alarms, check_file, check_text, kernel_text
from tests.support.projects import manifest, write_files

BLOCK = "// cuq: block = 64, grid = 1"
PAIR = "// cuq: block = 1, grid = 2"
RACY = kernel_text("out: *mut u32", "*out.add(t) = 1;\n*out.add(64 + t) = *out.add(63 - t);", BLOCK)


def kernel(name, body, launch=BLOCK):
    text = kernel_text("out: *mut u32, flag: &AtomicU32", body, launch).removeprefix(HEADER)
    return text.replace("fn kernel(", f"fn {name}(")


@pytest.fixture
def fix(tmp_path, capsys):
    """Writes the files and runs `check --fix`. Gives each kernel's verdict and codes, as it reports them."""

    def run(files, *paths, flags=("--fix",)):
        write_files(tmp_path, files)
        main(["check", *flags, "--format=json", *(str(tmp_path / path) for path in paths or ["."])])
        document = json.loads(capsys.readouterr().out)
        assert document["errors"] == []
        return {
            each["name"]: [each["verdict"], *(one["code"] for one in each["diagnostics"])]
            for each in document["kernels"]
        }

    return run


HELPER = """pub unsafe fn mirror(out: *mut u32, t: usize) {
    unsafe {
        *out.add(t) = 1;
        *out.add(64 + t) = *out.add(63 - t);
    }
}
"""
ALL_THREADS = kernel("all", "mirror(out, t);")
ONE_THREAD = kernel("one", "if t == 0 { mirror(out, t); }\n_syncthreads();\n*out.add(128 + t) = *out;")
UNHARMED = {"all": ["violation", "data-race"], "one": ["proved"]}


def test_a_barrier_goes_into_a_helper_that_every_caller_reaches_together(fix):
    verdicts = fix({"k.rs": HEADER + HELPER + ALL_THREADS + kernel("too", "mirror(out.add(1), t);")})
    assert verdicts == {"all": ["proved"], "too": ["proved"]}


def test_no_barrier_goes_into_a_helper_that_another_kernel_calls_in_a_branch(fix):
    assert fix({"k.rs": HEADER + HELPER + ALL_THREADS + ONE_THREAD}) == UNHARMED


def test_nor_if_that_kernel_cannot_be_checked(fix, tmp_path):
    text = HEADER + HELPER + ALL_THREADS + ONE_THREAD.replace("if t == 0", 'asm!("pmevent.x");\nif t == 0')
    assert fix({"k.rs": text})["one"][0] == "unknown"
    assert (tmp_path / "k.rs").read_text() == text


def test_nor_if_a_cfg_leaves_that_kernel_out(fix, tmp_path):
    text = HEADER + HELPER + ALL_THREADS + ONE_THREAD.replace(BLOCK, '#[cfg(feature = "extra")]')
    assert fix({"k.rs": text}) == {"all": ["violation", "data-race"]}
    assert (tmp_path / "k.rs").read_text() == text


def test_a_fix_is_withdrawn_once_another_kernel_starts_to_call_the_helper_in_a_branch(tmp_path):
    path, text = tmp_path / "k.rs", HEADER + HELPER + ALL_THREADS + ONE_THREAD
    for version, count in ((text.replace("if t == 0 { mirror(out, t); }", ""), 1), (text, 0)):
        path.write_text(version)
        assert len(alarms(check_file(path).kernels[0])[0].fixes) == count


def test_nor_into_a_module_that_another_file_uses_so(fix):
    files = {
        "helper.rs": HELPER,
        "a.rs": f"{HEADER}mod helper;\nuse helper::*;\n{ALL_THREADS}",
        "b.rs": f"{HEADER}mod helper;\nuse helper::*;\n{ONE_THREAD}",
    }
    fix(files, "a.rs")
    assert fix({}, flags=()) == UNHARMED


def packages(rest):
    users = f'[dependencies]\nhelper = {{ path = "../helper" }}\n{rest}'
    return {
        "helper/Cargo.toml": manifest("helper", rest),
        "helper/src/lib.rs": f"#![no_std]\n#![feature(stdarch_nvptx)]\n{HELPER}",
        "a/Cargo.toml": manifest("a", users),
        "a/src/lib.rs": f"{HEADER}use helper::*;\n{ALL_THREADS}",
        "b/Cargo.toml": manifest("b", users),
        "b/src/lib.rs": f"{HEADER}use helper::*;\n{ONE_THREAD}",
    }


@pytest.mark.slow
def test_nor_into_a_crate_that_another_member_of_the_workspace_uses_so(fix):
    fix({"Cargo.toml": '[workspace]\nmembers = ["helper", "a", "b"]\nresolver = "3"\n', **packages("")}, "a")
    assert fix({}, flags=()) == UNHARMED


@pytest.mark.slow
def test_nor_into_a_crate_that_another_package_on_the_command_line_uses_so(fix):
    assert fix(packages("[workspace]")) == UNHARMED


def test_nor_into_a_file_that_another_on_the_command_line_includes_by_its_path(fix):
    user = f'{HEADER}#[path = "../common.rs"]\nmod helper;\nuse helper::*;\n'
    assert fix({"common.rs": HELPER, "a/k.rs": user + ALL_THREADS, "b/k.rs": user + ONE_THREAD}) == UNHARMED


@pytest.mark.slow
def test_a_barrier_goes_into_a_crate_whose_users_all_reach_it_together(fix):
    files = packages("[workspace]")
    files["b/src/lib.rs"] = files["a/src/lib.rs"].replace("fn all", "fn too")
    assert fix(files) == {"all": ["proved"], "too": ["proved"]}


@pytest.mark.slow
def test_every_report_is_of_the_files_as_they_end_up(fix):
    user = f"{HEADER}mod helper;\nuse helper::*;\n"
    files = {"helper.rs": HELPER, "a.rs": user + ALL_THREADS, "b.rs": user + kernel("too", "mirror(out, t);")}
    assert fix(files, flags=("--fix", "--jobs=2")) == {"all": ["proved"], "too": ["proved"]}


def test_a_constant_that_another_kernel_needs_is_left_alone(fix, tmp_path):
    constant = "const ORDER: Ordering = Ordering::Relaxed;\n"
    post = "if b == 0 { *out = 1; flag.store(1, %s); } else { while flag.load(%s) == 0 {} *out = 2; }"
    first = kernel("first", post % ("ORDER", "Ordering::Acquire"), PAIR)
    second = kernel("second", post % ("Ordering::Release", "ORDER"), PAIR)
    assert fix({"k.rs": HEADER + constant + first + second}) == {"first": ["proved"], "second": ["proved"]}


def test_fixes_that_disagree_about_an_import_are_applied_in_turn(fix):
    header = HEADER.replace("Ordering, fence", "Ordering::Relaxed, Ordering::Acquire")
    post = (
        "if b == 0 { *out = 1; flag.store(1, Relaxed); } else { while flag.load(Acquire) == 0 {} *out = 2; }"
    )
    text = header + kernel("post", post, PAIR) + kernel("count", "*out += t as u32;")
    assert fix({"k.rs": text}) == {"post": ["proved"], "count": ["proved"]}


@pytest.mark.parametrize(
    ("body", "preferred"),
    [
        ("*sums += t as u32;", True),
        ("if t < n { for k in 0..n { *sums.add(k) += t as u32; } }", True),
        ("if t < n { let bin = (*data.add(t) as usize).min(15); *sums.add(bin) += 1; }", True),
        ("*sums.add(b) += *data.add(t);", True),
        ("if t % 32 == 0 { *sums.add(t / 64) += *data.add(t); }", False),
        ("if t % 32 == 0 { *sums.add(*data as usize + t / 64) += 1; }", False),
        ("let mut row = 0; while row * 64 + 64 <= t + n { row += 1; } *sums.add(row) += 1;", False),
    ],
)
def test_an_atomic_add_is_not_preferred_where_the_index_may_be_the_bug(tmp_path, body, preferred):
    text = kernel_text("sums: *mut u32, data: *const u32, n: usize", body, "// cuq: block = 128, grid = 1")
    [offered] = alarms(check_text(tmp_path, text))[0].fixes
    assert (offered.title, offered.preferred) == ("Use atomic add", preferred)


def test_nor_where_blocks_collide_on_a_computed_index(tmp_path):
    text = kernel_text("sums: *mut u32", "if t == 0 { *sums.add(b / 2) += 1; }", "// cuq: block = 32")
    assert [fix.preferred for fix in alarms(check_text(tmp_path, text))[0].fixes] == [False]


def test_nor_under_a_lock_that_lets_two_threads_in(tmp_path):
    body = "while lock.load(Ordering::Acquire) != 0 {}\n*sum += t as u32;"
    text = kernel_text("lock: &AtomicU32, sum: *mut u32", body, BLOCK)
    assert [fix.preferred for fix in alarms(check_text(tmp_path, text))[0].fixes] == [False]


def test_a_barrier_that_the_optimiser_would_copy_comes_with_what_prevents_that(fix):
    body = """let computes = t < 40;
        let mut sum = 0;
        if computes { sum = *out.add(39 - t); }
        if computes { *out.add(t) = sum + 1; }"""
    assert fix({"k.rs": HEADER + kernel("swap", body)}) == {"swap": ["proved"]}


def test_a_condition_that_an_arm_changes_is_tested_only_once(fix, tmp_path):
    body = """let mut state = (t, 0);
        if state.0 < 9 { state.0 = 9; _syncthreads(); *out.add(t) = 1; }
        _syncthreads();"""
    assert fix({"k.rs": HEADER + kernel("once", body)}) == {"once": ["proved"]}
    assert (tmp_path / "k.rs").read_text().count("state.0 < 9") == 1


def test_a_read_only_file_is_reported_and_the_others_are_fixed(tmp_path, capsys):
    write_files(tmp_path, {"a.rs": RACY, "b.rs": RACY})
    (tmp_path / "a.rs").chmod(0o444)
    assert main(["check", "--fix", str(tmp_path)]) == 2
    assert "a fix could not be written: the file is read-only" in capsys.readouterr().out
    assert [(tmp_path / name).read_text() == RACY for name in ("a.rs", "b.rs")] == [True, False]


def test_a_fixed_file_keeps_its_owner_and_hard_links(tmp_path):
    path, link = write_files(tmp_path, {"k.rs": RACY}) / "k.rs", tmp_path / "link.txt"
    link.hardlink_to(path)
    if os.geteuid() == 0:
        os.chown(path, 1234, 1234)
    before = path.stat()
    assert main(["check", "--fix", str(path)]) == 0
    assert link.read_text() == path.read_text() != RACY
    assert (path.stat().st_uid, path.stat().st_gid) == (before.st_uid, before.st_gid)


def test_a_write_that_fails_part_way_loses_nothing(tmp_path, monkeypatch):
    path, overwrite = write_files(tmp_path, {"k.rs": RACY}) / "k.rs", fixing._overwrite

    def on_a_full_disk(file, text):
        overwrite(file, text[: len(RACY)])
        if len(text) > len(RACY):
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(fixing, "_overwrite", on_a_full_disk)
    assert main(["check", "--fix", str(path)]) == 2
    assert path.read_text() == RACY


@pytest.mark.parametrize(("load", "fixes"), [("Acquire", 1), ("Relaxed", 2)])
def test_a_fix_of_a_protocol_is_judged_by_the_search_if_the_proof_is_slow(tmp_path, monkeypatch, load, fixes):
    monkeypatch.setattr(decide, "_SECONDS_FOR_A_THOROUGH_SEARCH", 0)
    body = f"""if b == 0 {{ *out = 41; flag.store(1, Ordering::Relaxed); }}
    else {{ while flag.load(Ordering::{load}) == 0 {{}} *out.add(1) = *out; }}"""
    text = HEADER + kernel("hand_over", body, PAIR)
    preferred = [
        fix for each in check_text(tmp_path, text).diagnostics for fix in each.fixes if fix.preferred
    ]
    assert len(preferred) == fixes
    assert check_text(tmp_path, apply_edits(text, preferred[0].edits)).verdict is Verdict.PROVED
