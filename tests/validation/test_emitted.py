"""A quick share of `make validate`: lowered kernels against their PTX."""

import random

import pytest

from tests.support.lowering import kernel_source
from tests.validation.emitted import kernels
from tests.validation.emitted.kernels import Compared, compare_file, stock_files

# The other folders have kernels that allow only launches too large to run in lockstep.
SMALL = [f"corpus/{name}" for name in ("indexing", "barriers", "atomics", "reports", "memory")]
BODY = """
let t = _thread_idx_x() as usize;
*data.add(t) = 7;
_syncthreads();
flag.store(*data, Ordering::Release);
"""


@pytest.mark.slow
@pytest.mark.parametrize("path", random.Random(0).sample(stock_files(SMALL), 12), ids=lambda path: path.stem)
def test_a_lowered_kernel_covers_its_ptx(path):
    compared = compare_file(path, launches=1)
    assert compared == [Compared(each.name) for each in compared] != []


@pytest.mark.parametrize(
    ("written", "emitted", "complaint"),
    [
        ("*data.add(t) = 7;", "*data.add(t) = 7; *data.add(t + 99) = 1;", "nothing lowered covers byte 396"),
        ("= 7", "= 8", "is 8 in the PTX, and 7 lowered"),
        ("*data.add(t) = 7;", "", "and 7 lowered"),
        ("_syncthreads();", "", "in place of a block barrier"),
        ("Release", "Relaxed", "in place of a 4-byte store (release.sys)"),
    ],
)
def test_the_ptx_of_another_kernel_is_a_mismatch(tmp_path, monkeypatch, written, emitted, complaint):
    path, other = tmp_path / "kernel.rs", tmp_path / "other.rs"
    path.write_text(kernel_source("data: *mut u32, flag: &AtomicU32", BODY))
    other.write_text(path.read_text().replace(written, emitted))
    ptx = kernels.emitted_ptx(other)
    monkeypatch.setattr(kernels, "emitted_ptx", lambda _: ptx)
    [compared] = compare_file(path, launches=1)
    assert complaint in compared.mismatch
