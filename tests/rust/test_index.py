import weakref

from cuq_lsp.base.spans import Span
from cuq_lsp.rust.index import SourceIndex

ROOT = """\
#[derive(Clone, Copy)]
#[repr(C, align(16))]
pub struct Tile<T = f32, const N: usize = 4> { pub cells: [T; N], #[cfg(debug)] r#tag: u8 }
enum Mode { Off = 4, On(u8, u16) }
mod nested { pub struct Tile(pub u8); }
impl<T: Copy> core::ops::Neg for Tile<T> { fn neg<'a, const M: u8>() {} }
fn first() { #[cfg_attr(gpu, cuda_std::address_space(shared))] static mut BUFFER: [u8; 2] = [0; 2]; }
fn second() { static mut BUFFER: u32 = 0; let text = "// cuq: no"; } // Cuq: allow(data-race) benign
"""


def index_of(text):
    return SourceIndex({"/p/src/lib.rs": text, "/p/src/other.rs": "pub struct Tile;"})


def test_statics_are_told_apart_by_their_functions():
    index = index_of(ROOT)
    assert index.value("first::BUFFER").attribute("address_space").arguments == "shared"
    assert index.value("second::BUFFER").attributes == ()
    assert index.value("BUFFER") is None


def test_items_are_found_by_position_and_listed_by_name():
    index = index_of(ROOT)
    method = index.function_at(Span("/p/src/lib.rs", 6, 60, 6, 61))
    assert (method.outer_generics, method.generics) == (("T",), ("M",))
    assert [(each.file, each.line) for each in index.items_named("Tile", "struct_item")] == [
        ("/p/src/lib.rs", 3),
        ("/p/src/lib.rs", 5),
        ("/p/src/other.rs", 1),
    ]
    assert index.root_items("mod_item", "enum_item") == {"nested", "Mode"}


def test_only_real_comments_are_directives():
    (comment,) = index_of(ROOT).comments()
    assert (comment.body, comment.alone) == ("allow(data-race) benign", False)


def test_deep_nesting_does_not_exhaust_the_stack():
    assert index_of("fn f() " + "{" * 5000 + "const DEEP: u8 = 1;" + "}" * 5000).value("f::DEEP").value == "1"


def test_old_versions_of_a_file_are_let_go():
    first = weakref.ref(index_of(ROOT + "// 0").outline("/p/src/lib.rs"))
    assert first() is not None
    for save in range(1, 5):
        index_of(f"{ROOT}// {save}").outline("/p/src/lib.rs")
    assert first() is None
