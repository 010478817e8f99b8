"""Kernels that a `cfg` leaves out by way of a macro."""

from cuq_lsp.rust.disabled import disabled_kernels
from tests.support.projects import DEVICE_CRATE, compile_only_unit, kernel, write_files

SOURCE = f"""{DEVICE_CRATE}#![feature(cfg_select)]
macro_rules! cfg_if {{
    (if #[cfg($c:meta)] {{ $($a:item)* }} else {{ $($b:item)* }}) =>
        {{ $(#[cfg($c)] $a)* $(#[cfg(not($c))] $b)* }};
}}
macro_rules! items {{ ($($each:item)*) => {{ $($each)* }} }}
macro_rules! make {{ ($name:ident) => {{ {kernel("$name")} }} }}
macro_rules! gated {{ ($a:ident, $b:ident) => {{ {kernel("$a")} #[cfg(feature = "g")] {kernel("$b")} }} }}

cfg_if! {{ if #[cfg(feature = "a")] {{ mod apart; {kernel("first")} }} else {{ {kernel("kept")} }} }}
cfg_if! {{ if #[cfg(not(feature = "b"))] {{ {kernel("kept_too")} }} else {{ {kernel("otherwise")} }} }}
core::cfg_select! {{ feature = "c" => {{ {kernel("arm")} }} _ => {{ {kernel("last_arm")} }} }}
items! {{ #[cfg(feature = "d")] {kernel("wrapped")} {kernel("next")} }}
#[cfg(feature = "e")]
make!(called);
#[cfg(not(feature = "e"))]
make!(made);
gated!(beside, within);
#[cfg(feature = "f")]
include!("included.rs");
"""


def test_each_is_named_with_its_condition(tmp_path):
    files = {"k.rs": SOURCE, "apart.rs": kernel("in_module"), "included.rs": kernel("included")}
    compiled = compile_only_unit(write_files(tmp_path, files) / "k.rs")
    assert {each.name for each in compiled.kernels} == {
        "kept",
        "kept_too",
        "last_arm",
        "next",
        "made",
        "beside",
    }
    assert {each.name: each.condition for each in disabled_kernels(compiled)} == {
        "first": '`cfg(feature = "a")`',
        "in_module": '`cfg(feature = "a")`',
        "otherwise": 'not `cfg(not(feature = "b"))`',
        "arm": '`feature = "c" =>`',
        "wrapped": '`cfg(feature = "d")`',
        "called": '`cfg(feature = "e")`',
        "within": '`cfg(feature = "g")`',
        "included": '`cfg(feature = "f")`',
    }
