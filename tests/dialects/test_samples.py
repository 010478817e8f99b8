"""The cargo samples: each bug is found and cured, and each correction is clean."""

import shutil

import pytest

from cuq_lsp.base.text import apply_edits
from cuq_lsp.report.findings import Verdict
from tests.support.checking import CLEAN, SAMPLES, alarms, check_file
from tests.support.projects import DEVICE_CRATE, kernel, manifest, write_files

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("sample", ["nvptx", "cuda-oxide", "rust-cuda"])
def test_bugs_are_found_and_cured(tmp_path, sample):
    for name in (sample, "doubles"):
        shutil.copytree(SAMPLES / name, tmp_path / name, ignore=shutil.ignore_patterns("target"))
    source = tmp_path / sample / "src/lib.rs"
    ordering_bug, ordered, scope_bug, widened = check_file(source).kernels
    assert {ordered.verdict, widened.verdict} <= CLEAN
    findings = alarms(ordering_bug) + alarms(scope_bug)
    assert [(each.code, each.fixes[0].title, each.confirmed) for each in findings] == [
        ("weak-ordering", "Strengthen to Release", True),
        ("narrow-scope", "Widen to device scope", True),
    ]
    source.write_text(
        apply_edits(source.read_text(), [edit for each in findings for edit in each.fixes[0].edits])
    )
    assert {each.verdict for each in check_file(source).kernels} <= CLEAN


def racy_helper_project(folder, workspace):
    files = {
        "device/Cargo.toml": manifest("device", f'[dependencies]\nhelper.path = "../helper"\n{workspace}'),
        "device/src/lib.rs": DEVICE_CRATE + kernel("k", "helper::bump(out)"),
        "helper/Cargo.toml": manifest("helper"),
        "helper/src/lib.rs": "#![no_std]\npub unsafe fn bump(count: *mut u32) { unsafe { *count += 1 } }",
    }
    if not workspace:
        files["Cargo.toml"] = '[workspace]\nmembers = ["device", "helper"]\nresolver = "3"'
    return write_files(folder, files)


@pytest.mark.parametrize(("workspace", "blamed"), [("", "helper"), ("[workspace]", "device")])
def test_a_cause_is_reported_in_the_workspace(tmp_path, workspace, blamed):
    folder = racy_helper_project(tmp_path, workspace)
    (report,) = check_file(folder / "device").kernels
    assert [each.span.file for each in alarms(report)] == [str(folder / blamed / "src/lib.rs")]


def test_a_crate_that_uses_the_published_cuda_min(tmp_path):
    body = "let i = _block_idx_x() * _block_dim_x() + _thread_idx_x(); *out.add(i as usize) = 1;"
    body += 'vprintf(c"done".as_ptr().cast(), 0 as _);'
    files = {
        "Cargo.toml": manifest("k", '[lib]\ncrate-type = ["cdylib"]\n[dependencies]\ncuda_min = "=0.1.4"'),
        "src/lib.rs": f"{DEVICE_CRATE}use {{core::arch::nvptx::*, cuda_min as _}};\n{kernel('k', body)}",
    }
    (report,) = check_file(write_files(tmp_path, files)).kernels
    assert report.verdict is Verdict.PROVED
