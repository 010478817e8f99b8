import json
import os
import re
import stat

import pytest

from cuq_lsp.cli import main
from tests.support.checking import SAMPLES, cuq, kernel_text

RELAXED = (SAMPLES / "flag_relaxed.rs").read_text()
CURED = RELAXED.replace("load(Ordering::Relaxed)", "load(Ordering::Acquire)").replace(
    "1, Ordering::Relaxed", "1, Ordering::Release"
)
SAFE = kernel_text("out: *mut u32", "*out.add(i) = 1;")


@pytest.fixture
def check(tmp_path, monkeypatch, capsys):
    """Runs the command in this process, on one file with the given text."""
    monkeypatch.chdir(tmp_path)

    def run(text, *flags, name="k.rs"):
        (tmp_path / name).write_bytes(text.encode())
        return main(["check", *flags, name]), capsys.readouterr().out

    return run


def test_text_shows_the_source_line_the_fix_and_a_summary(check):
    status, printed = check(RELAXED)
    assert status == 1
    assert "warning[weak-ordering]" in printed
    assert "--> k.rs:12:19" in printed
    assert "12 |     flag.store(1, Ordering::Relaxed);" in printed
    assert "   |                   ^^^^^^^^^^^^^^^^^" in printed
    assert "= fix: Strengthen to Release" in printed
    assert printed.endswith("1 kernel: 1 violation\n")


def test_json_has_the_promised_fields(check):
    document = json.loads(check(RELAXED, "--format", "json")[1])
    [kernel] = document["kernels"]
    assert (document["version"], document["errors"]) == (1, [])
    assert kernel.items() >= {"name": "relay", "file": "k.rs", "line": 9, "verdict": "violation"}.items()
    assert {"detail", "assumptions"} <= kernel.keys()
    release = kernel["diagnostics"][1]
    place = {"file": "k.rs", "line": 12, "column": 19, "end_line": 12, "end_column": 36}
    assert (
        release.items()
        >= {"code": "weak-ordering", "severity": "warning", "confirmed": True, **place}.items()
    )
    assert {"file", "line", "column", "message"} <= release["related"][0].keys()
    assert release["fixes"][0]["title"] == "Strengthen to Release"


def test_sarif_has_results_with_fixes_and_keeps_user_text_as_text(check):
    racy = kernel_text("out: *mut u32", "*out.add(i / 2) += 1;")
    [run] = json.loads(check(racy, "--format", "sarif", name="a b#é.rs")[1])["runs"]
    [result] = run["results"]
    assert result["ruleId"] in [rule["id"] for rule in run["tool"]["driver"]["rules"]]
    assert result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] == "a%20b%23%C3%A9.rs"
    assert r"out\[0\]" in result["message"]["text"]
    assert result["fixes"][0]["artifactChanges"][0]["replacements"]


def test_html_is_one_page_with_the_pictures(check):
    assert check(RELAXED, "--format", "html")[1].count("<svg") >= 2


@pytest.mark.parametrize(
    ("text", "flags", "status"),
    [
        (SAFE, ["--require", "proved"], 0),
        (CURED, ["--require", "bounded"], 0),
        (CURED, ["--require", "passed"], 1),
        (SAFE + "fn broken(", [], 2),
        ("fn main() {}", [], 2),
        ("#![no_std]\nfn private() {}", [], 2),
    ],
)
def test_the_exit_status(check, text, flags, status):
    assert check(text, *flags)[0] == status


def test_a_missing_file_is_an_error_beside_the_other_results(check):
    status, printed = check(SAFE, "--format", "json", "absent.rs")
    document = json.loads(printed)
    assert (status, len(document["kernels"]), document["errors"][0]["file"]) == (2, 1, "absent.rs")


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text,
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: (
            text.replace("    ", "\t").replace("value", "größe").replace("flag.store", "/* 🦀 */ flag.store")
        ),
    ],
    ids=["plain", "bom and crlf", "tabs and non-ascii"],
)
def test_fix_changes_only_the_orderings(tmp_path, monkeypatch, saved):
    real, link = tmp_path / "my kernéls" / "k.rs", tmp_path / "link.rs"
    real.parent.mkdir()
    real.write_bytes(saved(RELAXED).encode())
    real.chmod(0o640)
    link.symlink_to(real)
    assert main(["check", "--fix", str(link)]) == 0
    assert real.read_bytes() == saved(CURED).encode()
    assert (link.is_symlink(), stat.S_IMODE(real.stat().st_mode)) == (True, 0o640)
    assert os.listdir(real.parent) == ["k.rs"]


def test_fix_adds_no_assumption(check, tmp_path):
    text = kernel_text(
        "out: *mut u32, n: usize, stride: usize", "for k in 0..n { *out.add(i * stride + k) = i as u32; }"
    )
    assert check(text, "--fix")[0] == 1
    assert (tmp_path / "k.rs").read_text() == text


@pytest.mark.slow
def test_several_jobs_give_the_same_results_in_the_same_order(tmp_path):
    for number, text in enumerate([RELAXED, SAFE, CURED]):
        (tmp_path / f"k{number}.rs").write_text(text)
    one, two = (cuq("check", "--format", "json", "--jobs", jobs, tmp_path).stdout for jobs in (1, 2))
    assert re.sub(r'"seconds": .*', "", one) == re.sub(r'"seconds": .*', "", two)
    assert [kernel["verdict"] for kernel in json.loads(two)["kernels"]] == ["violation", "proved", "bounded"]


def test_a_missing_compiler_is_named(tmp_path):
    (tmp_path / "k.rs").write_text(SAFE)
    result = cuq("check", tmp_path / "k.rs", env={**os.environ, "CUQ_RUSTC": str(tmp_path / "no-rustc")})
    assert result.returncode == 2
    assert "no-rustc" in result.stdout
