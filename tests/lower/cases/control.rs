//! Branches, loops and calls.
#![no_std]

pub fn labelled_breaks(xs: &mut [u32], a: u32, b: u32) {
    'rows: for i in 0..4 {
        for j in 0..4 {
            if i + j == a {
                continue 'rows;
            }
            if i * j > b {
                break 'rows;
            }
            xs[(4 * i + j) as usize] = i ^ j;
        }
    }
    xs[15] = 'found: {
        for i in 0..8 {
            if xs[i] == 2 {
                break 'found i as u32;
            }
        }
        77
    };
}

pub fn loop_with_several_exits(xs: &mut [u32], a: u32, b: u32) {
    let (mut n, mut steps) = (a + 1, 0);
    let why = loop {
        if n == 1 {
            xs[1] = steps;
            break 1;
        }
        n = if n % 2 == 0 { n / 2 } else { 3 * n + 1 };
        steps += 1;
        if steps > b + 5 {
            xs[2] = n;
            break 2;
        }
        if n == 22 {
            return;
        }
    };
    xs[0] = why;
}

pub fn values_that_rotate(xs: &mut [u32], a: u32, b: u32) {
    let (mut p, mut q, mut r) = (1, a, b);
    let mut previous = 0;
    for i in 0..a + 2 {
        xs[3] = previous;
        previous = p;
        (p, q, r) = (q, r + i, p);
    }
    xs[..3].copy_from_slice(&[p, q, r]);
}

pub fn late_change(xs: &mut [u32], a: u32, _: u32) {
    let (mut first, mut second, mut third) = (0, 0, 0);
    let mut last = None;
    for i in 0..a {
        third = second;
        second = first;
        first = 5;
        if let Some(before) = last {
            xs[1] = before;
        }
        last = Some(i * 2);
    }
    xs[0] = third;
}

pub fn short_circuits(xs: &mut [u32], a: u32, b: u32) {
    let inside = a > 1 && b > 1 || a == 0;
    let shift = a * 2 + b;
    if inside {
        xs[0] = shift;
    }
    xs[1] = shift;
    if !inside || xs[2] > 1000 && a != 7 {
        xs[3] = 1;
    }
}

pub fn ranges_and_guards(xs: &mut [u32], a: u32, b: u32) {
    xs[0] = match (a, b as i32 - 2) {
        (0, _) => 1,
        (1..=3, -2 | -1) => 2,
        (n, m) if n as i32 > m + 4 => 3,
        (_, 0) => 4,
        _ => 5,
    };
    xs[1] = match a as i8 - 3 {
        -3 => 1,
        0 => 2,
        _ => 3,
    };
}

fn halve(n: u32) -> Option<u32> {
    (n % 2 == 0).then_some(n / 2)
}

#[inline(never)]
fn quarter(n: u32) -> Result<u32, u8> {
    let half = halve(n).ok_or(1u8)?;
    halve(half).ok_or(2)
}

pub fn question_marks(xs: &mut [u32], a: u32, b: u32) {
    xs[0] = quarter(a + b).unwrap_or_else(|code| 100 + code as u32);
    let Some(half) = halve(a) else { return };
    xs[1] = half;
}

#[inline(never)]
fn sum_to(n: u32) -> u32 {
    if n == 0 { 0 } else { n + sum_to(n - 1) }
}

pub fn bounded_recursion(xs: &mut [u32], _: u32, _: u32) {
    xs[0] = sum_to(4);
}

#[inline(never)]
fn apply<const N: usize>(xs: &mut [u32], mut change: impl FnMut(u32) -> u32, pick: impl Fn(usize) -> usize) {
    for i in 0..N {
        xs[pick(i)] = change(xs[i]);
    }
}

#[inline(never)]
fn once<T>(make: impl FnOnce() -> T) -> T {
    make()
}

fn double(n: u32) -> u32 {
    n % 1000 * 2
}

pub fn closures(xs: &mut [u32], a: u32, b: u32) {
    let mut calls = 0;
    apply::<3>(
        xs,
        |v| {
            calls += 1;
            v % 10 + a * calls
        },
        |i| i + 4,
    );
    apply::<2>(xs, double, move |i| i + b as usize % 4);
    xs[15] = once(|| (calls, a)).0;
}

trait Shape {
    const SIDES: u32;
    fn area(&self) -> u32;
    #[inline(never)]
    fn score(&self) -> u32 {
        self.area() + Self::SIDES
    }
}
struct Square(u32);
struct Triangle {
    base: u32,
    height: u32,
}
impl Shape for Square {
    const SIDES: u32 = 4;
    #[inline(never)]
    fn area(&self) -> u32 {
        self.0 * self.0
    }
}
impl Shape for Triangle {
    const SIDES: u32 = 3;
    #[inline(never)]
    fn area(&self) -> u32 {
        self.base * self.height / 2
    }
}

#[inline(never)]
fn total<S: Shape, T: Shape>(first: &S, second: T) -> u32 {
    first.score() * 100 + second.score() + T::SIDES
}

pub fn traits(xs: &mut [u32], a: u32, b: u32) {
    xs[0] = total(&Square(a), Triangle { base: a, height: b });
}

trait Lanes {
    const LANES: u32;
}
macro_rules! lanes {
    ($($item:ty => $count:expr),*) => { $(impl Lanes for $item { const LANES: u32 = $count; })* };
}
lanes!(u8 => 16, u32 => 4, Square => 1);

pub fn constants_of_impls_from_one_macro(xs: &mut [u32], a: u32, _: u32) {
    xs[u32::LANES as usize] = u8::LANES + Square::LANES * a;
}

trait Step {
    fn step(&self, n: u32) -> u32;
}
impl Step for Square {
    fn step(&self, n: u32) -> u32 {
        n + self.0
    }
}

#[inline(never)]
fn through(object: &dyn Step, callback: &dyn Fn(u32) -> u32, pointer: fn(u32) -> u32) -> u32 {
    pointer(callback(object.step(1)))
}

pub fn dynamic_calls(xs: &mut [u32], a: u32, b: u32) {
    xs[0] = through(&Square(a), &|n| n * b, double);
    xs[1] = through(&Square(b), &double, |n| n + 1);
}

pub fn function_pointers(xs: &mut [u32], a: u32, b: u32) {
    const STEPS: [fn(u32) -> u32; 2] = [|n| n + 1, |n| n * 3];
    let chosen = if a > b { double } else { STEPS[a as usize % 2] };
    xs[0] = 1;
    xs[1] = chosen(b);
}

#[inline(never)]
fn dot<T>(left: &[T], right: &[T]) -> T
where
    T: Copy + Default + PartialOrd + From<u8> + core::ops::Mul<Output = T> + core::ops::AddAssign,
{
    let mut sum = T::default();
    for i in 0..left.len() {
        if left[i] > T::from(1) {
            sum += left[i] * right[i];
        }
    }
    sum
}

pub fn generic_arithmetic(xs: &mut [u32], a: u32, b: u32) {
    xs[0] = dot(&[a, b, 3], &[2, a, b]);
    xs[1] = dot(&[a as f32, 2.5], &[0.5, b as f32]).to_bits();
}

struct Log<'a>(&'a core::cell::Cell<u32>, u32);
impl Drop for Log<'_> {
    fn drop(&mut self) {
        self.0.set(self.0.get() * 10 + self.1);
    }
}
struct Both<'a> {
    _first: Log<'a>,
    _second: Option<Log<'a>>,
}

pub fn drops(xs: &mut [u32], a: u32, b: u32) {
    let order = core::cell::Cell::new(0);
    {
        let early = Log(&order, 1);
        let _both = Both { _first: Log(&order, 2), _second: (b > 1).then(|| Log(&order, 3)) };
        let _pair = [Log(&order, 4), Log(&order, 5)];
        if a > 2 {
            drop(early);
        }
        core::mem::forget(Log(&order, 6));
        let owned = Log(&order, 7);
        let _closure = move || owned.1 + owned.0.get() + { let _whole = &owned; 0 };
    }
    xs[0] = order.get();
}
