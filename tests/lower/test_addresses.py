"""What a thread computes from addresses, once the launch has said where each buffer lies."""

import pytest

from cuq_lsp.kernel.stmt import Havoc
from cuq_lsp.lower import Lowerer
from tests.support.lowering import compile_text, kernel_source, launch, of_kind, refusals, wrapping

PARAMETERS = "out: *mut u64, p: *mut u32, q: *mut u32, base: u64, end: u64, n: u32"
P, Q = 0x7F12_8000_01F0, 0x7F12_8001_01F0
LAUNCH = {"p as usize": P, "q as usize": Q, "base": P + 19, "end": P + 20, "n": 1}
LAUNCH |= {"A as usize / 4": 8, "B as usize / 4": 9, "s as usize / 16": 3}
ITEMS = """
unsafe fn hidden(p: *mut u32) -> *mut u32 {
    let same;
    unsafe { asm!("mov.b64 {}, {};", out(reg64) same, in(reg64) p) };
    same
}
unsafe fn tile() -> (*mut u32, u64) {
    let (generic, window);
    unsafe { asm!(".shared .align 16 .b8 s[16]; cvta.shared.u64 {}, s; mov.u64 {}, s;",
                  out(reg64) generic, out(reg64) window) };
    (generic, window)
}
static mut A: u32 = 0;
static mut B: u32 = 0;
struct Once(*mut u64);
struct Twice(u32, [*mut u64; 2]);
struct Both(Twice, Twice);
impl Drop for Once { fn drop(&mut self) { unsafe { *self.0 += 1 } } }
impl Drop for Twice { fn drop(&mut self) { unsafe { *self.1[1] += self.0 as u64 } } }
trait Any {}
impl<T> Any for T {}
unsafe fn dropped(out: *mut u64, first: bool) -> u64 {
    use core::mem::ManuallyDrop;
    let mut once = ManuallyDrop::new(Once(out));
    let mut both = ManuallyDrop::new(Both(Twice(2, [out; 2]), Twice(3, [out; 2])));
    let chosen: *mut dyn Any = if first { &raw mut *once } else { &raw mut *both };
    unsafe { *out = 0; chosen.drop_in_place(); *out }
}
"""
VALUES = {
    "low_byte": ("p as u8 as u64", 0xF0),
    "low_half_with_its_sign": ("p as i32 as i64 as u64", 0xFFFF_FFFF_8000_01F0),
    "low_bits_of_two_buffers": ("p as u16 == q as u16", 1),
    "wider_than_an_address": ("(p as u128 + (1 << 64)) >> 64", 1),
    "through_assembly": ("hidden(p) == p", 1),
    "sum_of_three": ("{ *((base + 16 + n as u64 * 4) as *mut u32) = 7; *(base as *mut u32).add(5) }", 7),
    "null_through_assembly": ("hidden(out.cast()).is_null()", 1),
    "order_after_a_swap": ("{ let (s, d) = if n == 1 { (p, q) } else { (q, p) }; s < d }", 1),
    "order_after_no_swap": ("{ let (s, d) = if n == 2 { (p, q) } else { (q, p) }; s < d }", 0),
    "address_of_a_number": ("(base as *mut u32 as u64) % 256", 3),
    "alignment_of_a_number": ("(base as *mut u32).is_aligned()", 0),
    "two_numbers_as_pointers": ("(base as *mut u8).wrapping_add(1) == end as *mut u8", 1),
    "end_of_a_static": ("(&raw mut A).add(1) == &raw mut B", 1),
    "generic_address": ("tile().0 as u64 / 16", (1 << 28) + 3),
    "address_in_the_window": ("tile().1 / 16", 3),
    "low_half_of_a_generic_address": ("{ let s = tile().0; s as u32 as u64 == s as u64 }", 0),
    "stored_pointer_as_a_number": (
        "{ let word = out.add(1); (*word.cast::<*const u8>()).wrapping_add(1) as u64 / 2 + *word }",
        4 + 7,
    ),
    "first_dyn_dropped": ("dropped(out, n == 1)", 1),
    "second_dyn_dropped": ("dropped(out, n == 2)", 5),
}
OTHERS = {
    "narrow_operand": '{ let v: u32; asm!("mov.b32 {}, {};", out(reg32) v, in(reg32) n as u8); v }',
    "narrow_instruction": '{ let v: u32; asm!("cvt.u32.u8 {}, {};", out(reg32) v, in(reg32) n as u8); v }',
    "no_cvta": "*(tile().1 as *mut u32)",
    "no_cvta_in_assembly": '{ asm!("st.u32 [{}], 1;", in(reg64) tile().1); 0 }',
    "null_plus_a_number": "*((core::ptr::null::<u8>() as u64 + base) as *const u32)",
    "non_zero": "(*p.cast::<core::num::NonZeroU32>()).get()",
}


@pytest.fixture(scope="module")
def kernels(tmp_path_factory):
    expressions = {name: text for name, (text, _) in VALUES.items()} | OTHERS
    items = "".join(
        f'#[unsafe(no_mangle)] pub unsafe extern "ptx-kernel" fn {name}({PARAMETERS}) '
        f"{{ unsafe {{ *out = ({text}) as u64 }} }}\n"
        for name, text in expressions.items()
    )
    compiled = compile_text(tmp_path_factory.mktemp("addresses"), kernel_source("", "", ITEMS + items))
    lowerer = Lowerer(compiled)
    return {source.name: wrapping(lowerer.lower(source)) for source in compiled.kernels}


@pytest.mark.parametrize("name", VALUES)
def test_the_value(kernels, name):
    result = launch(kernels[name], words=[0, 0, 7], **LAUNCH)
    assert (refusals(kernels[name]), bool(result.stopped)) == ([], False)
    assert result.read(0, 0, 8) == VALUES[name][1]


def test_the_bits_above_a_narrow_operand_are_arbitrary(kernels):
    assert len(of_kind(kernels["narrow_operand"], Havoc)) == 1
    assert of_kind(kernels["narrow_instruction"], Havoc) == []


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("no_cvta", "lacks a `cvta`"),
        ("no_cvta_in_assembly", "lacks a `cvta`"),
        ("null_plus_a_number", "made from a number"),
    ],
)
def test_an_address_that_cannot_be_followed_is_refused(kernels, name, reason):
    [found] = refusals(kernels[name])
    assert reason in found


def test_a_non_zero_number_is_never_zero(kernels):
    assert launch(kernels["non_zero"]).stopped
