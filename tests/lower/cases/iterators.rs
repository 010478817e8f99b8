//! Iterator chains, including those that rustc's inliner leaves as calls.
#![no_std]

use core::{array, iter};

pub fn ranges(xs: &mut [u32], a: u32, b: u32) {
    for i in (a as usize..16).step_by(b as usize + 1) {
        xs[i] = 1;
    }
    for i in (1..=a).rev().step_by(2) {
        xs[i as usize] = 2;
    }
    for d in -1..=1i32 {
        xs[(13 + d) as usize] = d as u32;
    }
    for i in (0..a as i32).step_by(3) {
        xs[i as usize] = 3;
    }
    for i in (b..).step_by(2).take_while(|i| *i < 6) {
        xs[i as usize] = 4;
    }
}

pub fn nested_zips(xs: &mut [u32], a: u32, _: u32) {
    let (inputs, out) = xs.split_at_mut(10);
    for (((o, x), y), i) in out.iter_mut().zip(&inputs[a as usize..]).zip(inputs.iter().rev()).zip(0..) {
        *o = x ^ y ^ i;
    }
    for (o, ((x, y), z)) in out.iter_mut().zip(inputs.iter().zip(&inputs[1..]).zip(&inputs[8..])) {
        *o = *o % 100 + (x & y | z) % 7;
    }
}

pub fn skip_and_step(xs: &mut [u32], a: u32, b: u32) {
    for (i, x) in xs.iter_mut().enumerate().skip(a as usize).step_by(b as usize + 1) {
        *x = i as u32;
    }
    for x in xs.iter_mut().skip(b as usize).step_by(5).take(2) {
        *x = 99;
    }
}

pub fn zip_then_skip(xs: &mut [u32], a: u32, b: u32) {
    let (front, back) = xs.split_at_mut(8);
    for (i, (x, y)) in front.iter_mut().zip(back.iter()).enumerate().skip(b as usize).step_by(2) {
        *x = y % 10 + i as u32 + a;
    }
}

pub fn chunks_and_windows(xs: &mut [u32], a: u32, _: u32) {
    let (inputs, out) = xs.split_at_mut(8);
    for (pair, window) in out.chunks_exact_mut(2).zip(inputs.windows(3)) {
        pair[0] = window.iter().copied().max().unwrap();
        pair[1] = window.iter().rev().position(|v| v % 2 == 0).unwrap_or(9) as u32;
    }
    if let Some(chunk) = inputs.chunks_mut(3).nth(a as usize % 4) {
        chunk.fill(a);
    }
}

pub fn strided_chunks(xs: &mut [u32], a: u32, b: u32) {
    for (row, cells) in xs.chunks_mut(3).enumerate().skip(a as usize % 3).step_by(2) {
        cells.iter_mut().for_each(|cell| *cell = row as u32 + b);
    }
}

pub fn folds(xs: &mut [u32], a: u32, b: u32) {
    let small = || xs.iter().map(|x| x % 50);
    let results = [
        small().skip(a as usize).sum(),
        small().filter(|x| *x > 20).count() as u32,
        small().zip(small().skip(1)).map(|(x, y)| x * y).fold(0, u32::max),
        small().enumerate().min_by_key(|&(_, x)| x).unwrap().0 as u32,
        small().chain(iter::once(b)).any(|x| x == 1) as u32,
        small().take(3).map(|x| x + 1).product(),
        small().rev().find(|x| *x < a * 5).unwrap_or(77),
        small().filter_map(|x| x.checked_sub(30)).last().unwrap_or(0),
        small().map(|x| x as f32).reduce(f32::max).unwrap().to_bits(),
        small().scan(0, |sum, x| { *sum += x; Some(*sum) }).nth(b as usize).unwrap(),
    ];
    xs[..10].copy_from_slice(&results);
}

pub fn flat_maps(xs: &mut [u32], a: u32, b: u32) {
    for (i, j) in (0..a % 4).flat_map(|i| (0..3).map(move |j| (i, j))) {
        xs[(i * 3 + j) as usize] = i + j + b;
    }
    (0..2).flat_map(|i| [i, i + 2]).for_each(|i| xs[12 + i] = i as u32);
}

pub fn generators(xs: &mut [u32], a: u32, _: u32) {
    for stride in iter::successors(Some(1), |s| Some(s * 2)).take_while(|s| *s < a as usize) {
        xs[stride] = 0;
    }
    let mut left = a;
    for n in iter::from_fn(|| { left /= 2; (left > 0).then_some(left) }) {
        xs[8 + n as usize] = n;
    }
    for (x, v) in xs[13..].iter_mut().zip(iter::repeat(a)) {
        *x = v;
    }
}

pub fn arrays(xs: &mut [u32], a: u32, _: u32) {
    let four: [u32; 4] = array::from_fn(|i| xs[i + a as usize] % 100);
    for (i, v) in four.map(|v| v + 1).into_iter().rev().enumerate() {
        xs[i] = v;
    }
}

pub fn searches(xs: &mut [u32], a: u32, b: u32) {
    let sorted = [1, 3, 3, 4, 7, 9];
    xs[0] = sorted.binary_search(&(a + b)).map_or_else(|at| at + 10, |_| 0) as u32;
    xs[1] = sorted.partition_point(|v| *v < a) as u32;
    xs[2] = sorted.iter().all(|v| *v != b) as u32;
    xs[4..4 + a as usize].reverse();
}

#[inline(never)]
fn store_all(out: &mut [u32], values: impl Iterator<Item = u32>) {
    for (slot, value) in out.iter_mut().zip(values) {
        *slot = value;
    }
}

struct Strided {
    next: u32,
    end: u32,
}

impl Iterator for Strided {
    type Item = u32;

    fn next(&mut self) -> Option<u32> {
        let current = self.next;
        self.next += 3;
        (current < self.end).then_some(current)
    }
}

pub fn iterators_as_arguments(xs: &mut [u32], a: u32, b: u32) {
    store_all(&mut xs[..8], (a..20).step_by(2).map(|i| i + b));
    store_all(&mut xs[8..], Strided { next: b, end: 14 }.filter(|i| i % 2 == 0));
}
