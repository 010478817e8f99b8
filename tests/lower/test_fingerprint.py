"""A fingerprint changes with whatever can change the lowered kernel, and with nothing that only moves it."""

import pytest

from cuq_lsp.lower import Lowerer
from tests.support.lowering import compile_text

TEXT = """#![no_std]
const STRIDE: usize = 2;
static mut LEFT: [u32; 4] = [0; 4];
static mut RIGHT: [u32; 4] = [0; 4];
static TABLE: [u32; 2] = [1, 2];
#[repr(C)]
pub struct Pair { a: u8, b: u16 }
pub struct Guard(*mut u32);
impl Drop for Guard { fn drop(&mut self) { unsafe { *self.0 = 0 } } }
pub struct Key(*mut u32);
impl PartialEq for Key {
    #[inline(never)]
    fn eq(&self, _: &Key) -> bool { unsafe { *self.0 = 3 }; false }
}
pub trait Lanes { const LANES: u32 = 1; }
impl Lanes for Pair { const LANES: u32 = 4; }
impl Lanes for Guard {}
#[inline(never)]
fn differ<T: PartialEq>(a: T, b: T) -> bool { a != b }
#[inline(never)]
fn helper(p: &mut u32, f: impl Fn(u32) -> u32) { *p = f(1) }
pub unsafe fn other(p: *mut u32) { unsafe { *p = "text".len() as u32 } }
pub unsafe fn kernel(p: *mut u32, pairs: *mut Pair, i: usize) { unsafe {
    let _guard = Guard(p);
    helper(&mut *p.add(STRIDE), |n| n + 7);
    (*pairs).b = 1;
    *p = Pair::LANES + differ(Key(p), Key(p)) as u32;
    LEFT[0] = RIGHT[1] + TABLE[i];
} }
"""


def summary(folder, text):
    compiled = compile_text(folder, text)
    [source] = [each for each in compiled.kernels if each.name == "kernel"]
    lowerer = Lowerer(compiled)
    return lowerer.fingerprint(source), lowerer.lower(source).kernel


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fingerprint")
    return folder, *summary(folder, TEXT)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("#![no_std]\n", "#![no_std]\n// a comment\n\n"),
        ("    helper(&mut", "/* moved */\n        helper(&mut"),
        ('"text".len()', '"a".len() as u32 + "bc".len()'),
    ],
)
def test_moving_code_or_changing_another_kernel_changes_nothing(original, old, new):
    folder, fingerprint, kernel = original
    assert summary(folder, TEXT.replace(old, new)) == (fingerprint, kernel)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("STRIDE: usize = 2", "STRIDE: usize = 3"),
        ("*p = f(1)", "*p = f(2)"),
        ("n + 7", "n + 8"),
        ("*self.0 = 0", "*self.0 = 5"),
        ("*self.0 = 3", "*self.0 = 4"),
        (
            "Pair { const LANES: u32 = 4; }\nimpl Lanes for Guard {}",
            "Pair {}\nimpl Lanes for Guard { const LANES: u32 = 4; }",
        ),
        ("a: u8", "a: u32"),
        ("#[repr(C)]", "#[repr(C, packed)]"),
        ("[1, 2]", "[1, 3]"),
        ("LEFT[0] = RIGHT[1]", "LEFT[0] = LEFT[1]"),
    ],
)
def test_a_change_of_meaning_changes_the_fingerprint(original, old, new):
    folder, fingerprint, kernel = original
    new_fingerprint, new_kernel = summary(folder, TEXT.replace(old, new))
    assert new_kernel != kernel
    assert new_fingerprint != fingerprint
