import weakref

from cuq_lsp.base.spans import Span
from cuq_lsp.rust.declarations import Field
from cuq_lsp.rust.index import SourceIndex

ROOT = """\
#[derive(Clone, Copy)]
#[repr(C, align(16))]
pub struct Tile<T = f32, const N: usize = 4> { pub cells: [T; N], #[cfg(debug)] r#tag: u8 }
enum Mode { Off = 4, On(u8, u16) }
mod nested { pub struct Tile(pub u8); }
impl<T: Copy> core::ops::Neg for Tile<T> {}
fn first() { #[cfg_attr(gpu, cuda_std::address_space(shared))] static mut BUFFER: [u8; 2] = [0; 2]; }
fn second() { static mut BUFFER: u32 = 0; let text = "// cuq: no"; } // Cuq: allow(data-race) benign
"""


def index_of(text):
    return SourceIndex({"/p/src/lib.rs": text, "/p/src/other.rs": "pub struct Tile;"})


def test_types_are_told_apart_by_their_paths():
    index = index_of(ROOT)
    tile = index.type("Tile")
    assert (tile.repr, tile.generics, tile.defaults) == (("C", "align(16)"), ("T", "N"), ("f32", "4"))
    assert tile.fields == (Field("cells", "[T; N]"), Field("tag", "u8", conditional=True))
    assert index.type("nested::Tile").fields == (Field("0", "u8"),)
    assert index.type("other::Tile").fields == ()
    assert index.type("core::Tile") is None


def test_variants_keep_their_order_and_discriminants():
    variants = index_of(ROOT).type("Mode").variants
    assert [(each.name, each.discriminant, len(each.fields)) for each in variants] == [
        ("Off", "4", 0),
        ("On", "", 2),
    ]


def test_statics_are_told_apart_by_their_functions():
    index = index_of(ROOT)
    assert index.value("first::BUFFER").attribute("address_space").arguments == "shared"
    assert index.value("second::BUFFER").attributes == ()
    assert index.value("BUFFER") is None


def test_impls_are_found_where_mir_places_them():
    index = index_of(ROOT)
    written, derived = (index.impl_at(Span("/p/src/lib.rs", *at)) for at in ((6, 1, 6, 41), (1, 17, 1, 21)))
    assert (written.generics, written.trait, written.type) == (("T",), "core::ops::Neg", "Tile<T>")
    assert (derived.trait, derived.type) == ("Copy", "Tile<T, N>")


def test_only_real_comments_are_directives():
    (comment,) = index_of(ROOT).comments()
    assert (comment.body, comment.alone) == ("allow(data-race) benign", False)


def test_the_digest_follows_meaning_and_not_position():
    digest = index_of(ROOT).declarations_digest()
    assert index_of("// moved\n" + ROOT).declarations_digest() == digest
    for old, new in (("align(16)", "align(8)"), ("(shared)", "(global)"), ("Off = 4", "Off = 5")):
        assert index_of(ROOT.replace(old, new)).declarations_digest() != digest


def test_deep_nesting_does_not_exhaust_the_stack():
    assert index_of("fn f() " + "{" * 5000 + "struct Deep;" + "}" * 5000).type("f::Deep").name == "Deep"


def test_old_versions_of_a_file_are_let_go():
    first = weakref.ref(index_of(ROOT + "// 0").outline("/p/src/lib.rs"))
    assert first() is not None
    for save in range(1, 5):
        index_of(f"{ROOT}// {save}").outline("/p/src/lib.rs")
    assert first() is None
