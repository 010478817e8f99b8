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
    ordering_bug, ordered, scope_bug, widened, *locks = check_file(source).kernels
    assert {each.verdict for each in (ordered, widened, *locks)} == {Verdict.PROVED}
    findings = alarms(ordering_bug) + alarms(scope_bug)
    assert [(each.code, each.fixes[0].title, each.confirmed) for each in findings] == [
        ("weak-ordering", "Strengthen to Release", True),
        ("narrow-scope", "Widen to device scope", True),
    ]
    source.write_text(
        apply_edits(source.read_text(), [edit for each in findings for edit in each.fixes[0].edits])
    )
    assert {each.verdict for each in check_file(source).kernels} <= CLEAN


@pytest.mark.parametrize(
    ("origin", "blamed"), [('path = "../vendor/helper"', "vendor/helper"), ('version = "0.1"', "device")]
)
def test_a_cause_is_reported_in_the_user_s_own_crates(tmp_path, origin, blamed):
    files = {
        "device/Cargo.toml": manifest("device", f"[dependencies]\nhelper.{origin}"),
        "device/src/lib.rs": DEVICE_CRATE + kernel("k", "helper::bump(out)"),
        "device/.cargo/config.toml": """
            source.crates-io.replace-with = "vendored"
            source.vendored.directory = "../vendor"
        """,
        "vendor/helper/.cargo-checksum.json": '{"files": {}}',
        "vendor/helper/Cargo.toml": manifest("helper"),
        "vendor/helper/src/lib.rs": "#![no_std]\npub unsafe fn bump(n: *mut u32) { unsafe { *n += 1 } }",
    }
    folder = write_files(tmp_path, files)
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
