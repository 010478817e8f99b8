//! Structs, enums, arrays and pointers, in registers and in memory.
#![no_std]

use core::mem::{self, MaybeUninit};
use core::sync::atomic::{AtomicI32, AtomicU8, AtomicU32, Ordering};
use core::{ptr, slice};

#[derive(Clone, Copy, PartialEq, Default)]
#[repr(C)]
struct Particle {
    flag: u8,
    mass: u16,
    position: [u32; 2],
    charge: i32,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[repr(u32)]
enum Level {
    Low = 2,
    Middle,
    High = 1 << 4,
}

#[derive(Clone, Copy)]
#[repr(u32)]
enum Command {
    Skip,
    Add(u32),
    Move { from: u16, to: u16 },
}

const ROWS: usize = 2;
type Grid = [[u32; ROWS + 1]; ROWS];

#[repr(C)]
struct Board {
    count: u32,
    cells: Grid,
}

static PRIMES: [u32; 6] = [2, 3, 5, 7, 11, 13];
const OFFSETS: [(i32, i32); 3] = [(-1, 0), (0, 1), (1, -1)];
const FIRST_PRIMES: (&[u32; 6], bool) = (&PRIMES, true);
const NAMES: &[&str] = &["a", "bcd"];
const SQUARES: [u16; 300] = {
    let (mut table, mut i) = ([0; 300], 0);
    while i < 300 {
        table[i] = (i * i % 1000) as u16;
        i += 1;
    }
    table
};

pub fn structs_in_memory(xs: &mut [u32], a: u32, b: u32) {
    let particles = unsafe { slice::from_raw_parts_mut(xs.as_mut_ptr().cast::<Particle>(), 4) };
    let copy = particles[a as usize % 4];
    particles[1].position[b as usize % 2] = copy.mass as u32;
    particles[2].flag = (copy == particles[0]) as u8;
    particles[3].charge = Particle { charge: -(a as i32), ..Default::default() }.charge;
}

pub fn nested_arrays_in_memory(xs: &mut [u32], a: u32, b: u32) {
    let board = unsafe { &mut *xs.as_mut_ptr().cast::<Board>() };
    board.cells[a as usize % 2][b as usize % 3] = board.count;
    board.cells[0] = board.cells[1];
}

pub fn enums(xs: &mut [u32], a: u32, b: u32) {
    let level = [Level::Low, Level::Middle, Level::High][a as usize % 3];
    xs[0] = level as u32 + 100 * (level > Level::Low) as u32;
    let commands = unsafe { slice::from_raw_parts_mut(xs.as_mut_ptr().add(8).cast::<Command>(), 2) };
    commands[0] = match b % 3 {
        0 => Command::Add(9),
        1 => Command::Add(a),
        _ => Command::Move { from: 1, to: a as u16 },
    };
    for command in [commands[0], Command::Skip] {
        match command {
            Command::Skip => xs[1] = 1,
            Command::Add(n) => xs[2] = n,
            Command::Move { from, to } => xs[to as usize % 8] = from as u32,
        }
    }
    xs[3] = unsafe { mem::transmute::<u32, Level>(2 + a % 2) == Level::Middle } as u32;
}

pub fn small_private_arrays(xs: &mut [u32], a: u32, b: u32) {
    let mut tile = [[0; 3]; 3];
    tile[a as usize % 3][b as usize % 3] = 5;
    for (i, row) in tile.iter_mut().enumerate() {
        row[i] += 1;
    }
    tile.swap(0, 2);
    xs[..9].copy_from_slice(tile.as_flattened());
}

pub fn large_private_arrays(xs: &mut [u32], a: u32, b: u32) {
    let mut counts = [1u8; 100];
    for x in xs.iter() {
        counts[*x as usize % 100] += 1;
    }
    let copy = counts;
    counts[a as usize..60].fill(9);
    xs[0] = copy[xs[0] as usize % 100] as u32 + counts[b as usize] as u32;
}

pub fn uninitialised(xs: &mut [u32], a: u32, _: u32) {
    let mut stack = [const { MaybeUninit::<u32>::uninit() }; 8];
    for i in 0..=a as usize % 8 {
        stack[i].write(xs[i]);
    }
    xs[15] = unsafe { stack[a as usize % 8].assume_init() };
}

pub fn tables(xs: &mut [u32], a: u32, b: u32) {
    xs[0] = PRIMES[a as usize % 6] + SQUARES[(a * 30 + b) as usize] as u32;
    for (dx, dy) in OFFSETS {
        xs[(4 + dx) as usize] = (dy + 2) as u32;
    }
    xs[2] = FIRST_PRIMES.0[b as usize % 6];
    xs[1] = NAMES[b as usize % 2].len() as u32 + PRIMES.iter().sum::<u32>();
}

pub fn references_to_locals(xs: &mut [u32], a: u32, b: u32) {
    let (mut left, mut right) = ((1, 2), (3, 4));
    let chosen = if a > b { &mut left } else { &mut right };
    chosen.1 += a;
    let either = if b % 2 == 0 { &mut xs[5] } else { &mut left.0 };
    *either = 50;
    mem::swap(&mut left, &mut right);
    xs[0] = mem::replace(&mut left.1, 8) + right.0 * 100 + right.1 * 10_000;
    xs[1] = slice::from_ref(&left.1).iter().sum();
}

pub fn double_buffers(xs: &mut [u32], a: u32, _: u32) {
    let mut scratch = [0; 40];
    let (mut from, mut to) = (xs.as_mut_ptr(), scratch.as_mut_ptr());
    for _ in 0..a {
        for i in 0..4 {
            unsafe { *to.add(i) = *from.add((i + 1) % 4) % 100 + 1 };
        }
        mem::swap(&mut from, &mut to);
    }
    xs[8] = (from == scratch.as_mut_ptr()) as u32;
}

pub fn addresses(xs: &mut [u32], a: u32, _: u32) {
    let base = xs.as_mut_ptr();
    unsafe {
        let moved = (base as usize + 4 * a as usize) as *mut u32;
        *moved = moved.offset_from(base) as u32;
        *base.add(10).offset(-(a as i32 % 3) as isize) = (moved as usize - base as usize) as u32;
        base.byte_add(49).cast::<u16>().write_unaligned(0xabcd);
        *base.wrapping_add(20).wrapping_sub(6) = (moved > base) as u32 + 2 * moved.is_null() as u32;
        *base.add(16).sub(1) = moved.as_ref().map_or(0, |v| *v + 1);
    }
}

pub fn aligned_addresses(xs: &mut [u32], a: u32, _: u32) {
    let inside = xs.as_mut_ptr() as usize + a as usize;
    unsafe { *(((inside + 3) & !3) as *mut u32) = mem::offset_of!(Particle, charge) as u32 };
}

pub fn optional_numbers_in_memory(xs: &mut [u32], a: u32, _: u32) {
    let cells = xs.as_mut_ptr().cast::<Option<core::num::NonZeroU32>>();
    unsafe {
        *cells = core::num::NonZeroU32::new(a);
        *cells.add(1) = (*cells).and_then(|n| n.checked_add(1));
        xs[2] = (*cells.add(1)).is_none() as u32;
    }
}

pub fn empty_views(xs: &mut [u32], a: u32, b: u32) {
    let (start, length) = if a > 2 { (xs.as_mut_ptr(), 8) } else { (ptr::null_mut(), 0) };
    let rest: &mut [u32] = if b > 1 { &mut xs[8..] } else { &mut [] };
    rest.iter_mut().for_each(|x| *x = 1);
    if b < length {
        unsafe { *start.add(b as usize) = 2 };
    }
}

pub fn copies(xs: &mut [u32], a: u32, b: u32) {
    let base = xs.as_mut_ptr();
    unsafe {
        ptr::copy(base.add(1), base.add(b as usize % 3), a as usize);
        ptr::write_bytes(base.add(12), 0x11, b as usize % 3);
        let mut pair = [0u32; 2];
        ptr::copy_nonoverlapping(base.add(3), pair.as_mut_ptr(), 2);
        base.add(14).cast::<[u32; 2]>().write_volatile(pair);
        ptr::swap(base, base.add(11));
    }
}

#[repr(C)]
union Word {
    whole: u32,
    bytes: [u8; 4],
}

#[repr(transparent)]
struct Metres(u32);

pub fn punning(xs: &mut [u32], a: u32, b: u32) {
    let mut word = Word { whole: xs[0] };
    unsafe {
        word.bytes[a as usize % 4] = 7;
        xs[0] = word.whole;
        let mut pair = [a, b];
        *pair.as_mut_ptr().cast::<u8>().add(5) = 1;
        xs[1] = (mem::transmute::<[u32; 2], u64>(pair) >> 24) as u32;
        let [low, high]: [i16; 2] = mem::transmute(xs[2]);
        xs[2] = (low as i32 - high as i32) as u32;
        xs[3] = *(&raw const *&Metres(a)).cast::<u32>();
    }
}

pub fn same_width_views(xs: &mut [u32], a: u32, b: u32) {
    let mut pair = [a as f32, -1.5];
    let bits = unsafe { &mut *pair.as_mut_ptr().cast::<[i32; 2]>() };
    bits[b as usize % 2] += 1;
    xs[0] = (bits[1] < 0) as u32 + c"text".to_bytes().len() as u32;
    xs[1] = (pair[0] + pair[1]).to_bits();
}

pub fn tables_of_pointers(xs: &mut [u32], a: u32, _: u32) {
    let mut rows = [ptr::null_mut(); 20];
    for i in 0..20 {
        rows[i] = unsafe { xs.as_mut_ptr().add(i * 3 % 16) };
    }
    unsafe { *rows[a as usize + 10] = 4 };
}

macro_rules! pairs {
    ($($name:ident of $part:ty),*) => { $(#[repr(C)] struct $name { first: $part, second: $part })* };
}
pairs!(u16x2 of u16, Words of u32);

trait Config {
    type Item;
}
impl Config for Metres {
    type Item = u16;
}

use core::sync::atomic::AtomicU32 as Flag;

#[repr(C)]
struct Declared<C: Config> {
    #[cfg(any())]
    absent: u64,
    flag: Flag,
    items: [C::Item; 4],
    shorts: u16x2,
    words: Words,
}

pub fn types_that_the_source_hides(xs: &mut [u32], a: u32, b: u32) {
    let all = unsafe { &mut *xs.as_mut_ptr().cast::<[Declared<Metres>; 2]>() };
    let one = &mut all[a as usize % 2];
    one.items[b as usize % 4] = one.shorts.second;
    one.words.second = one.flag.load(Ordering::Relaxed);
}

pub fn slice_patterns(xs: &mut [u32], a: u32, _: u32) {
    if let [first, middle @ .., last] = &mut xs[..a as usize] {
        *first = middle.len() as u32;
        *last = middle.first().copied().unwrap_or(3);
    }
    let [_, rest @ ..] = [a, 2, 3];
    xs[15] = rest[1] + (rest == [2, a]) as u32;
    let (front, back) = xs.split_at_mut(12);
    back[..2].swap_with_slice(&mut front[9..11]);
    let four: [u32; 4] = front[4..8].try_into().unwrap();
    back[2] = four[3];
}

pub fn atomics(xs: &mut [u32], a: u32, b: u32) {
    let base = xs.as_mut_ptr();
    let word = |i| unsafe { AtomicU32::from_ptr(base.add(i)) };
    word(1).store(word(0).fetch_sub(a, Ordering::Relaxed), Ordering::Release);
    word(2).fetch_nand(b, Ordering::SeqCst);
    word(3).store(a, Ordering::Relaxed);
    let swapped = word(3).compare_exchange(3, b, Ordering::AcqRel, Ordering::Acquire);
    word(4).swap(swapped.map_or_else(|seen| seen + 50, |seen| seen), Ordering::AcqRel);
    unsafe { AtomicI32::from_ptr(base.add(5).cast()) }.fetch_min(-(a as i32), Ordering::Relaxed);
    unsafe { AtomicU8::from_ptr(base.add(6).cast()) }.fetch_add(200, Ordering::Relaxed);
    word(7).fetch_max(a << 29, Ordering::Relaxed);
    let _ = word(8).fetch_update(Ordering::Release, Ordering::Acquire, |v| (a > 2).then_some(v / 2));
    let own = AtomicU32::new(a);
    own.fetch_add(b, Ordering::Relaxed);
    word(9).store(own.into_inner(), Ordering::Relaxed);
}

trait Stencil {
    const TAPS: &'static [usize];
    const CENTRE: &'static (u8, u32);
}

struct Wide<const N: usize>;

impl<const N: usize> Stencil for Wide<N> {
    const TAPS: &'static [usize] = &[0, N, 2 * N];
    const CENTRE: &'static (u8, u32) = &(1, N as u32);
}

pub fn constants_that_are_references(xs: &mut [u32], a: u32, b: u32) {
    const DIGITS: &[u8; 3] = b"159";
    for tap in Wide::<3>::TAPS {
        xs[*tap] = a + Wide::<5>::CENTRE.1 + u32::from(DIGITS[b as usize % 3]);
    }
}

pub fn sizes_behind_a_vtable(xs: &mut [u32], a: u32, b: u32) {
    let (short, long) = (a as u16, [b; 3]);
    let chosen: &dyn core::any::Any = if a > b { &short } else { &long };
    xs[0] = (size_of_val(chosen) * 16 + align_of_val(chosen)) as u32;
}

trait Second {
    fn second(&self) -> u32;
}

impl Second for (u32, u32) {
    fn second(&self) -> u32 {
        self.1
    }
}

impl Second for (u32, u8) {
    fn second(&self) -> u32 {
        0
    }
}

#[inline(never)]
fn scaled(object: &dyn Second) -> u32 {
    object.second().wrapping_mul(1000)
}

pub fn one_of_two_objects_with_fields_of_other_widths(xs: &mut [u32], a: u32, b: u32) {
    let (wide, narrow) = ((a, b), (b, 1u8));
    xs[0] = scaled(if b & 2 == 0 { &wide } else { &narrow });
    xs[1] = scaled(if b & 2 == 0 { &narrow } else { &wide });
}
