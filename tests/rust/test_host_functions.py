"""Host functions are compiled without inlining, and nothing else about the crate changes."""

import pytest

from cuq_lsp.rust import CompileError
from tests.support.projects import compile_only_unit, dialect_package

SOURCE = """\
//! Inner documentation must come before any attribute of an item.
use cuda_device::kernel;
#[kernel]
#[unsafe(no_mangle)]
pub unsafe fn store(out: *mut u32) { unsafe { *out = direct(*out) } }
fn direct(x: u32) -> u32 { indirect(x).rotate_left(1) }
/// Only `direct` calls it, unlike `host`.
fn indirect(x: u32) -> u32 { x.rotate_left(2) }
pub fn host(x: u32) -> u32 { Table::method(x).rotate_left(3) }
pub struct Table;
impl Table {
    fn method(x: u32) -> u32 { x.rotate_left(4) }
}
impl From<u32> for Table {
    fn from(x: u32) -> Table { std::hint::black_box(x.rotate_left(5)); Table }
}
"""


def test_only_what_no_kernel_names_keeps_its_calls(tmp_path):
    compiled = compile_only_unit(dialect_package(tmp_path, "cuda-device", SOURCE))
    bodies = (each for each in compiled.mir.split("\nfn ")[1:] if "(inlined " not in each)
    assert sorted(each.partition("(")[0].rpartition("::")[2] for each in bodies) == ["host", "method"]
    assert list(compiled.sources.values()) == [SOURCE]


def test_an_error_in_host_code_keeps_its_place(tmp_path):
    with pytest.raises(CompileError) as raised:
        compile_only_unit(dialect_package(tmp_path, "cuda-device", SOURCE.replace("Table::method", "absent")))
    assert (raised.value.span.line, raised.value.span.column) == (9, 30)
