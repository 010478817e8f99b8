"""What another crate declares is taken from rustc, however it is exported or named."""

import pytest

from cuq_lsp.base.budget import Budget
from cuq_lsp.kernel.expr import Const
from cuq_lsp.kernel.simplify import simplify
from cuq_lsp.kernel.stmt import Store
from cuq_lsp.lower import CannotLower, Lowerer
from tests.support.lowering import of_kind, refusals
from tests.support.projects import DEVICE_CRATE, compile_only_unit, kernel, manifest, write_files

pytestmark = pytest.mark.slow

LIBRARY = """#![no_std]
mod wide {
    #[repr(C)] pub struct Tile<const N: usize = 3> { pub cells: [u32; N], pub last: u32 }
    #[inline(never)] pub fn pitch() -> u32 { 30 }
    pub static mut COUNT: u32 = 0;
    pub const STEP: u32 = 31;
}
pub mod narrow {
    #[repr(C)] pub struct Tile { pub last: u32 }
    #[inline(never)] pub fn pitch() -> u32 { 10 }
    pub static mut COUNT: u32 = 0;
    pub const STEP: u32 = 11;
}
pub use wide::{COUNT, STEP, Tile, pitch, pitch as renamed};
pub trait Words { const WORDS: u32 = 1; #[inline(never)] fn words() -> u32 { Self::WORDS } }
impl Words for u8 {}
impl Words for Option<u8> { const WORDS: u32 = 2; }
pub struct Stamp(pub *mut u32);
impl Drop for Stamp { fn drop(&mut self) { unsafe { *self.0 = 77 } } }
#[inline(never)] pub fn count(to: u32) { unsafe { wide::COUNT = to } }
"""
# The offset and value of each store.
CASES = {
    "renamed_function": ("*out = dep::pitch() + dep::renamed() + dep::narrow::pitch()", [(0, 70)]),
    "exported_constant": ("*out = dep::STEP * 100 + dep::narrow::STEP", [(0, 3111)]),
    "provided_method": ("use dep::Words; *out = u8::words() * 10 + Option::<u8>::words()", [(0, 12)]),
    "default_argument": (
        "(*(out as *mut dep::Tile<5>)).last = 1; (*(out as *mut dep::Tile)).last = 2",
        [(20, 1), (12, 2)],
    ),
    "namesake_type": ("(*(out as *mut dep::narrow::Tile)).last = size_of::<dep::Tile>() as u32", [(0, 16)]),
    "destructor": ("let _stamps = [Some(dep::Stamp(out.add(1))), None];", [(4, 77)]),
}
STATICS = kernel("statics", "dep::COUNT = 1; dep::count(2); dep::narrow::COUNT = 3")


def package(folder, library, source):
    files = {
        "Cargo.toml": manifest("user", '[dependencies]\ndep = { path = "dep" }\n[workspace]\n'),
        "src/lib.rs": DEVICE_CRATE + source,
        "dep/Cargo.toml": manifest("dep"),
        "dep/src/lib.rs": library,
    }
    return compile_only_unit(write_files(folder, files) / "src/lib.rs")


def lowered(compiled, name):
    [source] = [each for each in compiled.kernels if each.name == name]
    return simplify(Lowerer(compiled).lower(source), Budget())


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    kernels = "".join(kernel(name, body) for name, (body, _) in CASES.items())
    return package(tmp_path_factory.mktemp("user"), LIBRARY, kernels + STATICS)


@pytest.mark.parametrize("name", CASES)
def test_values_and_offsets(compiled, name):
    stores = [(each.access.offset, each.value) for each in of_kind(lowered(compiled, name), Store)]
    assert stores == [(Const(offset), Const(value)) for offset, value in CASES[name][1]]


def test_a_static_is_one_buffer_under_all_its_paths(compiled):
    first, second, other = (each.access.buffer for each in of_kind(lowered(compiled, "statics"), Store))
    assert first == second != other


def test_what_a_dependency_exports_from_another_is_not_taken_for_its_own(tmp_path):
    members = (
        "pub static mut SLOT: u32 = 0; pub struct {0}; impl {0} {{ pub const fn stride() -> u32 {{ {1} }} }}"
    )
    files = {
        "Cargo.toml": manifest("user", '[dependencies]\ndep = { path = "dep" }\n[workspace]\n'),
        "src/lib.rs": DEVICE_CRATE
        + kernel("k", "const S: u32 = dep::Tile::stride(); dep::OTHER = S; dep::put(2)")
        + kernel("own", "dep::SLOT = 1; dep::put(2)"),
        "dep/Cargo.toml": manifest("dep", '[dependencies]\ninner = { path = "../inner" }\n'),
        "dep/src/lib.rs": "#![no_std] pub use inner::{Tile, put, SLOT as OTHER};" + members.format("Row", 1),
        "inner/Cargo.toml": manifest("inner"),
        "inner/src/lib.rs": "#![no_std] #[inline(never)] pub fn put(v: u32) { unsafe { SLOT = v } }"
        + members.format("Tile", 7),
    }
    compiled = compile_only_unit(write_files(tmp_path, files) / "src/lib.rs")
    renamed, direct = of_kind(lowered(compiled, "k"), Store)
    assert (renamed.access, renamed.value) == (direct.access, Const(7))
    assert len({each.access.buffer for each in of_kind(lowered(compiled, "own"), Store)}) == 2


def test_the_layout_of_a_type_that_only_inlined_code_of_a_third_crate_has(tmp_path):
    inner = """#![no_std]
    #[repr(C)] pub struct Builder<T> { items: [T; 4], count: usize }
    impl<T: Copy> Builder<T> {
        #[inline] fn push(&mut self, item: T) { self.items[self.count % 4] = item; self.count += 1 }
    }
    #[inline] pub fn pushed<T: Copy>(at: *mut u32, item: T) {
        unsafe { (*at.cast::<Builder<T>>()).push(item) }
    }"""
    files = {
        "Cargo.toml": manifest("user", '[dependencies]\ndep = { path = "dep" }\n[workspace]\n'),
        "src/lib.rs": DEVICE_CRATE + kernel("k", "dep::fill(out, 7u16)"),
        "dep/Cargo.toml": manifest("dep", '[dependencies]\nmid = { path = "../mid" }\n'),
        "dep/src/lib.rs": "#![no_std] #[inline(never)]\n"
        "pub fn fill<T: Copy>(at: *mut u32, item: T) { mid::inner::pushed(at, item) }",
        "mid/Cargo.toml": manifest("mid", '[dependencies]\ninner = { path = "../inner" }\n'),
        "mid/src/lib.rs": "#![no_std] pub use inner;",
        "inner/Cargo.toml": manifest("inner"),
        "inner/src/lib.rs": inner,
    }
    compiled = compile_only_unit(write_files(tmp_path, files) / "src/lib.rs")
    item, count = (each.access for each in of_kind(lowered(compiled, "k"), Store))
    assert (item.width, count.offset) == (2, Const(8))


def test_a_module_that_is_named_like_a_dependency_is_refused(tmp_path):
    source = "mod dep { pub const STEP: u32 = 0; }\n" + kernel("k", "*out = ::dep::STEP + dep::STEP")
    with pytest.raises(CannotLower, match="a module named `dep`"):
        lowered(package(tmp_path, LIBRARY, source), "k")


@pytest.mark.parametrize(("handling", "is_refused"), [("", False), ("unsafe { wide::COUNT += 1 }", True)])
def test_the_panic_handler_of_a_dependency(tmp_path, handling, is_refused):
    handler = f"#[panic_handler] fn stop(_: &core::panic::PanicInfo) -> ! {{ {handling} loop {{}} }}"
    found = refusals(lowered(package(tmp_path, LIBRARY + handler, kernel("k", "assert!(*out > 0)")), "k"))
    assert found == ["the panic handler of another crate, which does more than stop"] * is_refused
