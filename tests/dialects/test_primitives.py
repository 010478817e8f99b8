"""Each dialect's primitives from source to verdict, through cargo and the test doubles."""

import re
from pathlib import Path

import pytest

from cuq_lsp.report.findings import Verdict
from tests.support.checking import CLEAN, alarms, check_file, labelled
from tests.support.projects import dialect_package, write_files

pytestmark = pytest.mark.slow

CRATES = {"oxide.rs": ("cuda-device", "src/main.rs"), "rust_cuda.rs": ("cuda_std", "src/lib.rs")}
# A kernel, with the struct that may be declared just above it.
KERNEL = re.compile(r"(?:^#\[repr[^#]*)?^#\[kernel\].*?fn (\w+).*?^\}", re.MULTILINE | re.DOTALL)


def cases():
    for file in CRATES:
        text, labels = labelled(Path(__file__).with_name(file))
        for found in KERNEL.finditer(text):
            first, last = (text.count("\n", 0, offset) + 1 for offset in found.span())
            own = {line: codes for line, codes in labels.items() if first <= line <= last}
            yield pytest.param(file, found[1], own, id=f"{file}-{found[1]}")


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    by_file = {}
    for file, (double, root) in CRATES.items():
        text, _ = labelled(Path(__file__).with_name(file))
        report = check_file(dialect_package(tmp_path_factory.mktemp("crate"), double, text, root))
        by_file[file] = {kernel.name.partition("::")[0]: kernel for kernel in report.kernels}
    return by_file


@pytest.mark.parametrize(("file", "name", "labels"), list(cases()))
def test_findings_are_where_the_labels_are(reports, file, name, labels):
    kernel = reports[file][name]
    if not labels:
        assert (kernel.verdict in CLEAN, alarms(kernel)) == (True, []), kernel.detail
        return
    assert kernel.diagnostics, kernel.detail
    for diagnostic in kernel.diagnostics:
        assert diagnostic.code in labels.get(diagnostic.span.line, ()), diagnostic.message


def test_a_primitive_without_an_entry_is_named(reports):
    assert "cuda-oxide's `primitive`" in reports["oxide.rs"]["an_unlisted_primitive_is_not_harmless"].detail


def test_the_librarys_grid_barrier_is_proved_for_a_kernel_of_one_axis(reports):
    kernel = reports["oxide.rs"]["shift_across_the_grid"]
    assert (kernel.verdict, kernel.launch) == (Verdict.PROVED, "any 1-D grid, any 1-D block")


LIBRARY = """use cuda_device::*;
// cuq: block = 64
#[kernel]
pub unsafe fn mark<const SPAN: usize>(out: *mut u32) { unsafe { *out.add(index_1d().get() / SPAN) += 1 } }
// cuq: block = 32
#[kernel]
pub fn idle() {}
pub fn launch_mark<const SPAN: usize>() {
    core::hint::black_box(cuda_oxide_codegen_v1_cuda_oxide_kernel_246e25db_mark::<SPAN> as *const ());
}
"""


def test_a_librarys_generic_kernel_is_checked_where_it_is_launched(tmp_path):
    main = "use kernels::launch_mark as mark; fn main() { mark::<1>(); mark::<2>(); }"
    package = write_files(dialect_package(tmp_path, "cuda-device", LIBRARY), {"src/main.rs": main})
    apart, colliding = check_file(package / "src/main.rs").kernels
    assert (apart.name, apart.verdict, apart.diagnostics) == ("mark::<1>", Verdict.PROVED, ())
    assert "block = 64" in apart.launch
    [race] = colliding.diagnostics
    assert (Path(race.span.file).name, race.confirmed) == ("lib.rs", True)
