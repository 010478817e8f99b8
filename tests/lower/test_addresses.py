"""What a thread computes from addresses, once the launch has said where each buffer lies."""

import pytest

from cuq_lsp.kernel.stmt import Havoc
from cuq_lsp.lower import Lowerer
from tests.support.lowering import compile_text, kernel_source, launch, of_kind, refusals, wrapping

PARAMETERS = "out: *mut u64, p: *mut u32, q: *mut u32, base: u64, n: u32"
P, Q = 0x7F12_8000_01F0, 0x7F12_8001_01F0
LAUNCH = {"p as usize": P, "q as usize": Q, "base": 0x7F00_0000_0003, "n": 1}
ITEMS = """
unsafe fn hidden(p: *mut u32) -> *mut u32 {
    let same;
    unsafe { asm!("mov.b64 {}, {};", out(reg64) same, in(reg64) p) };
    same
}
struct Once(*mut u64);
struct Twice(u32, *mut u64);
impl Drop for Once { fn drop(&mut self) { unsafe { *self.0 += 1 } } }
impl Drop for Twice { fn drop(&mut self) { unsafe { *self.1 += self.0 as u64 } } }
trait Any {}
impl<T> Any for T {}
unsafe fn dropped(out: *mut u64, first: bool) -> u64 {
    use core::mem::ManuallyDrop;
    let (mut once, mut twice) = (ManuallyDrop::new(Once(out)), ManuallyDrop::new(Twice(2, out)));
    let chosen: *mut dyn Any = if first { &raw mut *once } else { &raw mut *twice };
    unsafe { chosen.drop_in_place(); *out }
}
"""
VALUES = {
    "low_byte": ("p as u8 as u64", 0xF0),
    "low_half_with_its_sign": ("p as i32 as i64 as u64", 0xFFFF_FFFF_8000_01F0),
    "low_bits_of_two_buffers": ("p as u16 == q as u16", 1),
    "wider_than_an_address": ("(p as u128 + (1 << 64)) >> 64", 1),
    "through_assembly": ("hidden(p) == p", 1),
    "sum_of_three": ("{ *((base + 16 + n as u64 * 4) as *mut u32) = 7; *(base as *mut u32).add(5) }", 7),
    "first_dyn_dropped": ("dropped(out, n == 1)", 1),
    "second_dyn_dropped": ("dropped(out, n == 2)", 2),
}
OTHERS = {
    "narrow_operand": '{ let v: u32; asm!("mov.b32 {}, {};", out(reg32) v, in(reg32) n as u8); v }',
    "narrow_instruction": '{ let v: u32; asm!("cvt.u32.u8 {}, {};", out(reg32) v, in(reg32) n as u8); v }',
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
    result = launch(kernels[name], **LAUNCH)
    assert (refusals(kernels[name]), bool(result.stopped)) == ([], False)
    assert result.read(0, 0, 8) == VALUES[name][1]


def test_the_bits_above_a_narrow_operand_are_arbitrary(kernels):
    assert len(of_kind(kernels["narrow_operand"], Havoc)) == 1
    assert of_kind(kernels["narrow_instruction"], Havoc) == []


def test_a_non_zero_number_is_never_zero(kernels):
    assert launch(kernels["non_zero"]).stopped
