//! Loads through the non-coherent cache.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx, asm_experimental_arch)]
#![allow(unsafe_op_in_unsafe_fn)]

use core::arch::{asm, nvptx::*};

unsafe fn thread() -> usize {
    _thread_idx_x() as usize
}

unsafe fn cached(from: *const u32) -> u32 {
    let value;
    asm!("ld.global.nc.u32 {}, [{}];", out(reg32) value, in(reg64) from);
    value
}

// expect: proved
// cuq: block = 64, grid = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn read_only(a: *mut u32, out: *mut u32) {
    let t = thread();
    *out.add(t) = cached(a.add(63 - t));
}

// expect: proved
// cuq: block = 64, grid = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn other_half(a: *mut u32) {
    let t = thread();
    *a.add(64 + t) = cached(a.add(63 - t));
}

// expect: proved
// cuq: block = 64
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn odd_cells_of_any_grid(a: *mut u32) {
    let t = thread();
    let i = _block_idx_x() as usize * 64 + t;
    *a.add(2 * i) = cached(a.add(2 * i + 1));
}

// expect: violation data-race
// cuq: block = 64, grid = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn behind_a_barrier(a: *mut u32, out: *mut u32) {
    let t = thread();
    *a.add(t) = 1;
    _syncthreads();
    *out.add(t) = cached(a.add(63 - t));
}

// expect: violation data-race
// cuq: block = 64, grid = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn before_a_barrier(a: *mut u32) {
    let t = thread();
    let value = cached(a.add(63 - t));
    _syncthreads();
    *a.add(t) = value;
}

// expect: violation data-race
// cuq: block = 64, grid = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn behind_a_vote(a: *mut u32, out: *mut u32) {
    let t = thread();
    *a.add(t) = 1;
    asm!("{{ .reg .pred p; setp.eq.u32 p, 0, 0; bar.red.and.pred p, 0, p; }}");
    *out.add(t) = cached(a.add(63 - t));
}

// expect: violation data-race
// cuq: block = 64, grid = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn own_write(a: *mut u32, out: *mut u32) {
    let t = thread();
    *a.add(t) = 1;
    *out.add(t) = cached(a.add(t));
}

// expect: violation data-race
// cuq: block = 64, grid = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn own_write_of_the_last_round(a: *mut u32, n: u32) {
    let t = thread();
    for _ in 0..n {
        *a.add(t) = cached(a.add(t)) ^ 1;
    }
}

// expect: bounded
// cuq: block = 64, grid = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn in_place(a: *mut u32) {
    let t = thread();
    *a.add(t) = cached(a.add(t)) ^ 1;
}

// expect: violation data-race
// cuq: block = 64, grid = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn uniform_load(a: *mut u32, out: *mut u32) {
    let t = thread();
    if t == 0 {
        *a = 1;
    }
    _syncthreads();
    let value: u32;
    asm!("ldu.global.u32 {}, [{}];", out(reg32) value, in(reg64) a);
    *out.add(t) = value;
}

// expect: violation data-race
// cuq: block = 64, grid = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn after_an_atomic(a: *mut u32, out: *mut u32) {
    let t = thread();
    asm!("red.global.add.u32 [{}], 1;", in(reg64) a);
    _syncthreads();
    *out.add(t) = cached(a);
}
