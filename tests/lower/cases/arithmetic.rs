//! Numbers. Each case gets 16 words and two more, and must leave the words as native code does.
#![no_std]

use core::num::{NonZero, NonZeroU32, Wrapping};

const SCALE: u32 = {
    let (mut power, mut step) = (1, 0);
    while step < 5 {
        power *= 3;
        step += 1;
    }
    power
};
const fn round_up(n: u32, to: u32) -> u32 {
    n.div_ceil(to) * to
}
const PADDED: usize = round_up(13, 4) as usize - 1;
const HALF: f32 = 1.0 / 2.0;

pub fn wrapping(xs: &mut [u32], a: u32, b: u32) {
    xs[0] = a.wrapping_sub(b).wrapping_mul(0x9e37_79b9);
    xs[1] = (a as i32).wrapping_neg() as u32;
    xs[2] = (Wrapping(xs[2]) - Wrapping(a) * Wrapping(77)).0;
    xs[3] = a.wrapping_shl(b + 30) ^ !b;
    xs[4] = a.wrapping_add_signed(-7);
    xs[5] = (xs[5] as u8).wrapping_add(250) as u32;
}

pub fn checked_and_saturating(xs: &mut [u32], a: u32, b: u32) {
    xs[0] = a.checked_sub(b).unwrap_or(99);
    xs[1] = a.saturating_sub(b) + b.abs_diff(a);
    xs[2] = (u32::MAX - 4).saturating_add(a);
    xs[3] = a.checked_mul(1 << 30).map_or(1, |v| v >> 28);
    let (value, wrapped) = b.overflowing_sub(a);
    xs[4] = value ^ wrapped as u32;
    xs[5] = xs[5].checked_div(a).unwrap_or(5);
    xs[6] = (a as i8).saturating_mul(-50) as u32;
}

pub fn signed(xs: &mut [u32], a: u32, b: u32) {
    let (p, q) = (a as i32 - 9, b as i32 + 1);
    xs[0] = (p / q) as u32;
    xs[1] = (p % q) as u32;
    xs[2] = p.rem_euclid(q) as u32;
    xs[3] = p.div_euclid(q) as u32;
    xs[4] = (p >> 1) as u32;
    xs[5] = (-p).abs() as u32 + p.unsigned_abs();
    xs[6] = (p as i64 * -3) as u64 as u32;
    xs[7] = (p & 6 | -q ^ 3) as u32;
    xs[8] = p.signum() as u32;
    xs[9] = p.clamp(-4, 1).max(-q).min(2) as u32;
    xs[10] = (xs[10] as i8 as i32 >> 2) as u32;
    xs[11] = (!p) as u32;
}

pub fn bits(xs: &mut [u32], a: u32, b: u32) {
    xs[0] = xs[0].count_ones() + 100 * a.leading_zeros();
    xs[1] = a.trailing_zeros() + 100 * (!b).trailing_ones();
    xs[2] = xs[2].rotate_left(a + 27) ^ xs[3].rotate_right(b);
    xs[3] = xs[3].swap_bytes();
    xs[4] = xs[4].reverse_bits();
    xs[5] = a.next_power_of_two() + (b + 1).ilog2() + a.is_power_of_two() as u32;
    xs[6] = u32::from_be_bytes(xs[6].to_le_bytes());
    xs[7] = a.pow(b % 4) + a.next_multiple_of(4);
    xs[8] = ((1u64 << (a + 20)) >> 16) as u32;
}

pub fn wide(xs: &mut [u32], a: u32, b: u32) {
    let product = (a as u128 + (1 << 70)) * (b as u128 + 3);
    xs[0] = (product >> 68) as u32;
    xs[1] = product as u32;
    xs[2] = (-(product as i128) / 7 >> 64) as u32;
    xs[3] = ((xs[3] as u64 * xs[4] as u64) >> 32) as u32;
}

pub fn floats(xs: &mut [u32], a: u32, b: u32) {
    let (x, y) = (a as f32 * HALF - 2.25, b as f32 + 0.1);
    xs[0] = (x * y + x / y).to_bits();
    xs[1] = x as u32;
    xs[2] = (x * 3.0) as i32 as u32;
    xs[3] = (x.abs() + x.min(y) - (-x).max(y)).to_bits();
    xs[4] = ((x as f64 * core::f64::consts::PI) as f32).to_bits();
    xs[5] = (x < y) as u32 + 2 * (x >= 0.25) as u32 + 4 * (x != y) as u32;
    xs[6] = (f32::INFINITY * x) as i32 as u32;
    xs[7] = y.copysign(x).to_bits();
    xs[8] = x.is_nan() as u32 + 2 * x.is_finite() as u32 + 4 * x.is_sign_negative() as u32;
    xs[9] = x.clamp(-1.0, 1.0).to_bits() ^ f32::MAX.to_bits() ^ f32::EPSILON.to_bits();
    xs[10] = x.partial_cmp(&y).map_or(9, |order| order as i8 as u32);
    xs[11] = (f32::from_bits(0x4000_0000) * 1.0e10) as u8 as u32;
}

pub fn constants(xs: &mut [u32], a: u32, _: u32) {
    xs[PADDED] = SCALE + a;
    xs[0] = u32::BITS + i16::MIN as u32 % 1000 + size_of::<[(u8, u32, u16); 3]>() as u32;
    xs[1] = b"kernel"[a as usize % 6] as u32 + 'é' as u32 + "a\"b\n".len() as u32;
    xs[2] = const { 6 * 7 };
}

pub fn conversions(xs: &mut [u32], a: u32, b: u32) {
    xs[0] = u8::try_from(a * 40).map_or(7, u32::from);
    xs[1] = usize::try_from(a as i32 - 3).unwrap_or(11) as u32;
    xs[2] = NonZeroU32::new(a).map_or(0, |n| 100 / n);
    xs[3] = NonZero::new(b as u64).is_some() as u32;
    xs[4] = match a.cmp(&b) {
        core::cmp::Ordering::Less => 1,
        core::cmp::Ordering::Equal => 2,
        core::cmp::Ordering::Greater => 3,
    };
    xs[5] = ((a, b) < (b, 4)) as u32 + 2 * (2..6).contains(&a) as u32;
}

pub fn hashes_wrap(xs: &mut [u32], a: u32, b: u32) {
    let mixed = (a + 2) * 2_654_435_761 + b;
    xs[0] = (mixed ^ (mixed >> 15)) * 31 + 0x9e37_79b9;
}

pub fn panics(xs: &mut [u32], a: u32, b: u32) {
    xs[0] = 1;
    assert!(a != 3, "a is {a}");
    xs[1] = 12 / b;
    xs[a as usize * 3] = 2;
}
