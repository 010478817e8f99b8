//! A second exchange races with the first exactly if both use one array.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx, asm_experimental_arch)]
#![allow(unsafe_op_in_unsafe_fn)]

use core::arch::{asm, global_asm, nvptx::*};

unsafe fn thread() -> usize {
    _thread_idx_x() as usize
}

global_asm!(".shared .align 4 .b8 common[{}];", const 256);

macro_rules! exchange {
    ($declaration:expr, $value:expr, $t:expr, $partner:expr) => {{
        let cells: *mut u32;
        asm!($declaration, out(reg64) cells);
        *cells.add($t) = $value;
        _syncthreads();
        *cells.add($partner)
    }};
}

macro_rules! helper {
    ($inline:ident, $name:ident, $declaration:expr) => {
        #[inline($inline)]
        unsafe fn $name<const STEP: usize>(value: u32, t: usize) -> u32 {
            exchange!($declaration, value, t, t ^ STEP)
        }
    };
}

helper!(always, inlined, "{{ .shared .align 4 .b8 s[256]; cvta.shared.u64 {}, s; }}");
helper!(never, called, "{{ .shared .align 4 .b8 s[256]; cvta.shared.u64 {}, s; }}");
helper!(never, original, ".shared .align 4 .b8 same[256]; cvta.shared.u64 {}, same;");
helper!(never, identical, ".shared .align 4 .b8 same[256]; cvta.shared.u64 {}, same;");
helper!(always, unbraced, ".shared .align 4 .b8 bare[256]; cvta.shared.u64 {}, bare;");
helper!(never, in_module, "cvta.shared.u64 {}, common;");
helper!(never, hiding, ".shared .align 4 .b8 common[256]; cvta.shared.u64 {}, common;");

unsafe fn small(value: u32, t: usize) -> u32 {
    exchange!("{{ .shared .align 4 .b8 s[256]; cvta.shared.u64 {}, s; }}", value, t, 63 - t)
}

// expect: proved
// cuq: block = 64, grid = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn always_inlined(a: *mut u32) {
    let t = thread();
    *a.add(t) = inlined::<1>(inlined::<1>(*a.add(t), t), t);
}

// expect: proved
// cuq: block = 64, grid = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn inlined_by_choice(a: *mut u32) {
    let t = thread();
    *a.add(t) = small(small(*a.add(t), t), t);
}

// expect: violation data-race
// cuq: block = 64, grid = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn never_inlined(a: *mut u32) {
    let t = thread();
    *a.add(t) = called::<1>(called::<1>(*a.add(t), t), t);
}

// expect: proved
// cuq: block = 64, grid = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn two_instances(a: *mut u32) {
    let t = thread();
    *a.add(t) = called::<2>(called::<1>(*a.add(t), t), t);
}

// expect: violation data-race
// cuq: block = 64, grid = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn one_instance_twice(a: *mut u32) {
    let t = thread();
    *a.add(t) = called::<1>(called::<1>(called::<2>(*a.add(t), t), t), t);
}

// expect: proved
// cuq: block = 64, grid = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn identical_functions(a: *mut u32) {
    let t = thread();
    *a.add(t) = identical::<1>(original::<1>(*a.add(t), t), t);
}

// expect: unknown not-checked
// cuq: block = 64, grid = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn declared_twice(a: *mut u32) {
    let t = thread();
    *a.add(t) = unbraced::<1>(unbraced::<1>(*a.add(t), t), t);
}

// expect: violation data-race
// cuq: block = 64, grid = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn of_the_module(a: *mut u32) {
    let t = thread();
    *a.add(t) = in_module::<2>(in_module::<1>(*a.add(t), t), t);
}

// expect: proved
// cuq: block = 64, grid = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn hiding_that_of_the_module(a: *mut u32) {
    let t = thread();
    *a.add(t) = hiding::<2>(in_module::<1>(*a.add(t), t), t);
}

// expect: violation data-race
// cuq: block = 64, grid = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn rolled_loop(a: *mut u32, n: u32) {
    let t = thread();
    for _ in 0..n {
        *a.add(t) = inlined::<1>(*a.add(t), t);
    }
}

// expect: proved
// cuq: block = 64, grid = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn rolled_loop_with_a_barrier(a: *mut u32, n: u32) {
    let t = thread();
    for _ in 0..n {
        *a.add(t) = inlined::<1>(*a.add(t), t);
        _syncthreads();
    }
}

// expect: unknown not-checked
// cuq: block = 64, grid = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn unrolled_loop(a: *mut u32) {
    let t = thread();
    for _ in 0..2 {
        *a.add(t) = inlined::<1>(*a.add(t), t);
    }
}

// expect: violation data-race
// cuq: block = 64, grid = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn race_within_an_unrolled_round() {
    let t = thread();
    for _ in 0..2 {
        let cells: *mut u32;
        asm!("{{ .shared .align 4 .b8 s[256]; cvta.shared.u64 {}, s; }}", out(reg64) cells);
        *cells.add(t / 2) = t as u32;
        _syncthreads();
    }
}

// expect: violation data-race
// cuq: block = 64, grid = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn merged_arms(a: *mut u32) {
    let t = thread();
    let cells: *mut u32;
    if t < 32 {
        asm!("{{ .shared .align 4 .b8 s[256]; cvta.shared.u64 {}, s; }}", out(reg64) cells);
        *cells.add(t) = 1;
    } else {
        asm!("{{ .shared .align 4 .b8 s[256]; cvta.shared.u64 {}, s; }}", out(reg64) cells);
        *a.add(t) = *cells.add(t - 32);
    }
}
