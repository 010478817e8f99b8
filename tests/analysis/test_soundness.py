"""Racy kernels aimed at the parts that Coq does not check: finding kernels, lowering and assumptions."""

import pytest

from cuq_lsp.report.findings import Verdict
from tests.support.checking import CLEAN, HEADER, check_file

pytestmark = pytest.mark.slow

ITEMS = """
trait Scale { const BY: usize = 1; #[inline(never)] fn touch(_: *mut u32) {} }
trait Zero { const BY: usize = 0; }
trait Marked {}
trait Blanket { const BY: usize = 0; }
mod a { pub struct Inner; pub struct Same; pub struct Guard(pub *mut u32); pub struct Twin(pub *mut u32); }
mod b { pub struct Same; pub struct Twin(pub *mut u32); }
use {Scale as Factor, a::Guard as Held, a::Inner as Renamed};
struct Plain;
struct Other;
struct Count<const N: usize>;
impl Scale for Renamed { const BY: usize = 0; #[inline(never)] fn touch(o: *mut u32) { unsafe { *o += 1 } } }
impl Factor for Plain { const BY: usize = 0; }
macro_rules! one { ($t:ty) => { impl Zero for $t { const BY: usize = 1; } } }
one!(Other);
impl Zero for Plain {}
impl Zero for Count<1> {}
impl Zero for Count<{ 1 + 2 }> { const BY: usize = 1; }
impl Zero for a::Same {}
impl Zero for b::Same { const BY: usize = 1; }
impl<T: Marked> Blanket for T { const BY: usize = 1; }
impl Blanket for Plain {}
impl Drop for Held { fn drop(&mut self) { unsafe { *self.0 += 1 } } }
impl Drop for a::Twin { fn drop(&mut self) {} }
impl Drop for b::Twin { fn drop(&mut self) { unsafe { *self.0 += 1 } } }

#[inline(never)]
fn scratch() -> *mut u32 {
    let p;
    unsafe { asm!("{{ .shared .align 4 .b8 s[4096]; cvta.shared.u64 {}, s; }}", out(reg64) p) };
    p
}
static mut CELL: u32 = 0;
static mut POINTER: *mut u32 = &raw mut CELL;
#[repr(u8)]
enum Spaced { A(u32, u8, u32, u8), B }
#[cfg_attr(feature = "wide", repr(align(16)))]
struct Narrow(u32);
struct Word(u16);
mod wide { pub struct Word(pub u64); }
mod user { use super::wide::Word; pub struct Boxed(pub Word); }
static ONE: u32 = 1;
static ALSO_ONE: u32 = 1;
static FIRST: &u32 = &ONE;
#[repr(C)]
struct Halves([u32; 2], [u32; 2]);
#[inline(never)]
fn outer<const N: usize>() -> usize {
    #[inline(always)]
    fn inner<const N: usize>() -> usize { const { N * 2 } }
    inner::<0>()
}
#[inline(never)]
fn log2<const N: u32>() -> u32 { 31 - N.leading_zeros() }
#[inline(never)]
fn sign<const N: i8>() -> usize { match N { -1 => 0, _ => 1 } }
struct Row([u32; 2]);
impl Count<0> { const fn new() -> Self { Count } }
impl Word { const fn new() -> Self { Word(0) } }
const WORDS: &[Word] = &[Word::new()];
struct Settings { stride: usize, hits: AtomicU32 }
static SETTINGS: Settings = Settings { stride: 1, hits: AtomicU32::new(0) };

macro_rules! kernel {
    ($name:ident $($rest:tt)*) => { #[unsafe(no_mangle)] pub unsafe extern "ptx-kernel" fn $name $($rest)* }
}
kernel!(made_of_tokens(o: *mut u32) { unsafe { *o += 1 } });
"""

FOUND = {
    "default_beside_a_macro": "*o.add(i * <Plain as Zero>::BY) = i as u32;",
    "default_beside_an_expression": "*o.add(i * <Count<1> as Zero>::BY) = i as u32;",
    "default_beside_a_blanket": "*o.add(i * <Plain as Blanket>::BY) = i as u32;",
    "renamed_type": "*o.add(i * <Renamed as Scale>::BY) = i as u32;",
    "renamed_trait": "*o.add(i * <Plain as Scale>::BY) = i as u32;",
    "method_of_renamed_type": "Renamed::touch(o); *p.add(i) = 1;",
    "destructor_of_renamed_type": "let _held = a::Guard(o); *p.add(i) = 1;",
    "destructor_of_namesake": "let _held = b::Twin(o); *p.add(i) = 1;",
    "second_closure": """
        let (x, y) = (|| *p.add(i) = 1, || *o += 1);
        let f: &dyn Fn() = if n > 2 { &x } else { &y };
        f();""",
    "shared_in_a_called_function": "*scratch().add(t) = 1; *o.add(i) = *scratch();",
    "address_that_wraps": "*p.add(i) = 1; *((p.add(i) as usize).wrapping_add(!3) as *mut u32) = 2;",
    "enum_in_declared_order": """
        if i == 0 { *o.cast::<Spaced>().add(1) = Spaced::B; }
        if i == 1 { *o.cast::<u8>().add(20) = 2; }""",
    "alignment_under_cfg": """
        if i == 0 { *o.cast::<Narrow>().add(1) = Narrow(1); }
        if i == 1 { *o.add(1) = 2; }""",
    "least_saturating": "*o.add(i * core::num::Saturating::<usize>::MIN.0) = i as u32;",
    "stencil_below_zero": """
        if i < n { for d in 0..3usize { let j = d - 1 + i; if j < n { *o.add(j) += 1; } } }""",
    "back_from_wrapping": "if t < 2 { *o.add(b) = (t.wrapping_sub(1) + 1) as u32; }",
    "back_from_a_cast": "let j = (t as i32 - 1) as u32 + 1; if t < 2 { *o.add(b) = j; }",
    "certain_overflow": "if i < n { let x = i as u32 + 300; *o = x * x * x * x; }",
    "lowered_distance": """
        if AtomicU32::from_ptr(p.add(i)).fetch_min(1, Ordering::Relaxed) > 1 { *o += 1; }""",
    "slot_claimed_then_filled": """
        let slot = AtomicU32::from_ptr(p.add(i));
        if slot.compare_exchange(u32::MAX, 1, Ordering::Relaxed, Ordering::Relaxed).is_ok() {
            *o += 1;
            slot.store(2, Ordering::Relaxed);
        }""",
    "stride_below_its_guard": "if t >= 1 && t <= 128 { *o.add(b * 126 + t) = t as u32; }",
    "stride_below_an_early_return": "if t >= 32 { return; } *o.add(b * 8 + t) = t as u32;",
    "label_that_hides_another": """
        *p.add(i) = 1;
        asm!("{{ .reg .pred q; setp.eq.u32 q, {1}, 99; @q bra L; {{ bra L; L: }} st.u32 [{0}], {1}; L: }}",
             in(reg64) o, in(reg32) t as u32);""",
    "negative_distance": "if (p as isize) - (p.add(1 + t) as isize) < 0 { *o += 1; }",
    "address_plus_a_negative": """
        if (p.add(2) as usize + (-4isize as usize)) as *mut u32 == p.add(1) { *o += 1; }""",
    "signed_address": "if p as isize > -1 { *o += 1; }",
    "minus_a_negative": """
        let d: isize = if *p > 0 { -2 } else { -1 };
        if i == 0 { *o.add(t.wrapping_sub(d as usize)) = 1; } else if i == 1 { *o.add(1) = 2; }""",
    "next_field": """
        let halves = Halves([1, 2], [3, 4]);
        if t < 2 && *(&raw const halves.0).cast::<u32>().add(1 + t) as usize == 2 + t { *o += 1; }""",
    "width_of_a_const_parameter": "*o.add(i * log2::<1>() as usize) = i as u32;",
    "negative_const_parameter": "*o.add(i * sign::<-1>()) = i as u32;",
    "one_of_two_constructors": "*o.add(i * WORDS[0].0 as usize) = i as u32;",
    "rows_seen_as_one": """
        let rows = [Row([1, 2]), Row([3, 4])];
        if t < 2 && *rows.as_ptr().cast::<u32>().add(1 + t) as usize == 2 + t { *o += 1; }""",
    "pointer_to_nothing": "let units = [(); 3]; if units.as_ptr().add(2) == units.as_ptr() { *o += 1; }",
    "negative_sentinel": "if -1isize as *const u32 == usize::MAX as *const u32 { *o += 1; }",
    "constant_of_a_nested_function": "*o.add(i * outer::<5>()) = i as u32;",
}

NEVER_CLEAN = {
    "equal_statics": "if !core::ptr::eq(if t < 5 { &ONE } else { &ALSO_ONE }, &ALSO_ONE) { *o += 1; }",
    "static_as_an_argument": "if core::ptr::eq(p, &ONE) { *o += 1; }",
    "static_by_two_routes": "if core::ptr::eq(FIRST, &ONE) { *o += 1; }",
    "padding_in_maybe_uninit": """
        let kept: core::mem::MaybeUninit<(u8, u16)> = core::mem::transmute(u32::MAX);
        if core::mem::transmute::<_, u32>(kept) == u32::MAX { *o += 1; }""",
    "no_bool_in_maybe_uninit": """
        let kept: core::mem::MaybeUninit<bool> = core::mem::transmute(2 | t as u8);
        if core::mem::transmute::<_, u8>(kept) > 1 { *o += 1; }""",
    "shared_address_of_zero": """
        let at: u64;
        asm!(".shared .align 4 .b8 first[64]; mov.u64 {}, first;", out(reg64) at);
        if at == 0 { *o += 1; }""",
    "default_of_namesake": "*o.add(i * <a::Same as Zero>::BY) = i as u32;",
    "field_of_imported_namesake": """
        if i == 0 { *o.cast::<user::Boxed>().add(1) = user::Boxed(wide::Word(1)); }
        if i == 1 { *o.add(3) = 2; }""",
    "pointer_to_a_static": "if i == 0 { *POINTER = 1; } if i == 1 { CELL = 2; }",
    "first_thread_overflows": "let j = !(t as u32) + 1; if t < 2 { *o.add(b) = j; }",
    "compared_local_or_global": """
        let x = [1u32, 2];
        let q = if n > 1 { o.cast_const() } else { x.as_ptr() };
        if core::slice::from_raw_parts(q, n) == &x[..] { *p.add(i) = 1; }
        *o.add(i) = 1;""",
}

NEVER_FLAGGED = {
    "field_beside_an_atomic": """
        SETTINGS.hits.fetch_add(1, Ordering::Relaxed);
        *o.add(i * SETTINGS.stride) = i as u32;""",
}

# These overflow on memory that holds zeroes, but not on every input.
CORRECT = {
    "decrement": "if i < n { *o.add(i) -= 1; }",
    "digit_before_a_barrier": "let digit = *p.add(i) - 48; _syncthreads(); *o.add(i) = digit;",
    "large_argument": "*o.add(i) = (n - 5000) as u32;",
}


def kernel(name, body):
    return f"""
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn {name}(o: *mut u32, p: *mut u32, n: usize) {{ unsafe {{
    let (t, b) = (_thread_idx_x() as usize, _block_idx_x() as usize);
    let i = b * _block_dim_x() as usize + t;
    {body}
}} }}
"""


@pytest.fixture(scope="module")
def verdicts(tmp_path_factory):
    path = tmp_path_factory.mktemp("soundness") / "racy.rs"
    cases = FOUND | NEVER_CLEAN | NEVER_FLAGGED | CORRECT
    path.write_text(HEADER + ITEMS + "".join(kernel(*each) for each in cases.items()))
    return {each.name: each.verdict for each in check_file(path).kernels}


@pytest.mark.parametrize("name", [*FOUND, "made_of_tokens"])
def test_the_race_is_found(verdicts, name):
    assert verdicts[name] is Verdict.VIOLATION


@pytest.mark.parametrize("name", NEVER_CLEAN)
def test_a_race_beyond_the_model_is_not_called_safe(verdicts, name):
    assert verdicts[name] in (Verdict.VIOLATION, Verdict.UNKNOWN)


@pytest.mark.parametrize("name", CORRECT)
def test_an_overflow_that_inputs_can_avoid_does_not_cost_the_proof(verdicts, name):
    assert verdicts[name] is Verdict.PROVED


@pytest.mark.parametrize("name", NEVER_FLAGGED)
def test_a_correct_kernel_is_not_flagged(verdicts, name):
    assert verdicts[name] in CLEAN
