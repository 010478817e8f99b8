//! Helpers that take references to data in memory.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx, asm_experimental_arch)]
#![allow(unsafe_op_in_unsafe_fn)]

use core::arch::nvptx::*;
use core::cell::UnsafeCell;
use core::slice::{from_raw_parts, from_raw_parts_mut};

unsafe fn thread() -> usize {
    _thread_idx_x() as usize
}

unsafe fn exchange(tile: &mut [u32], t: usize) -> u32 {
    tile[t] = 1;
    _syncthreads();
    tile[63 - t]
}

#[inline(never)]
unsafe fn exchange_apart(tile: &mut [u32], t: usize) -> u32 {
    let cells = tile.as_mut_ptr();
    *cells.add(t) = 1;
    wait();
    *cells.add(63 - t)
}

#[inline(never)]
unsafe fn wait() {
    _syncthreads();
}

unsafe fn wait_and_read(tile: &[u32], t: usize) -> u32 {
    _syncthreads();
    tile[63 - t]
}

fn read(tile: &[u32], t: usize) -> u32 {
    tile[63 - t]
}

unsafe fn wait_and_read_cell(tile: &[UnsafeCell<u32>], t: usize) -> u32 {
    _syncthreads();
    *tile[63 - t].get()
}

unsafe fn exchange_into(result: &mut u32, scratch: *mut u32, t: usize) {
    *scratch.add(t) = *result;
    _syncthreads();
    *result = *scratch.add(63 - t);
}

struct Borrowed<'a>(&'a mut [u32]);

impl Borrowed<'_> {
    unsafe fn exchange(self, t: usize) -> u32 {
        self.0[t] = 1;
        _syncthreads();
        self.0[63 - t]
    }
}

struct Raw(*mut u32);

impl Raw {
    unsafe fn exchange(&mut self, t: usize) -> u32 {
        *self.0.add(t) = 1;
        _syncthreads();
        *self.0.add(63 - t)
    }
}

// expect: bounded compiler-hazard
// cuq: block = 64, grid = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn inlined(a: *mut u32, out: *mut u32) {
    let t = thread();
    *out.add(t) = exchange(from_raw_parts_mut(a, 64), t);
}

// expect: bounded compiler-hazard
// cuq: block = 64, grid = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn not_inlined(a: *mut u32, out: *mut u32) {
    let t = thread();
    *out.add(t) = exchange_apart(from_raw_parts_mut(a, 64), t);
}

// expect: bounded compiler-hazard
// cuq: block = 64, grid = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn shared_reference(a: *mut u32, out: *mut u32) {
    let t = thread();
    *a.add(t) = 1;
    *out.add(t) = wait_and_read(from_raw_parts(a, 64), t);
}

// expect: bounded compiler-hazard
// cuq: block = 64, grid = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn in_a_struct(a: *mut u32, out: *mut u32) {
    let t = thread();
    *out.add(t) = Borrowed(from_raw_parts_mut(a, 64)).exchange(t);
}

// expect: bounded compiler-hazard
// cuq: block = 64, grid = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn in_a_closure(a: *mut u32, out: *mut u32) {
    let t = thread();
    let swap = |tile: &mut [u32]| {
        tile[t] = 1;
        _syncthreads();
        tile[63 - t]
    };
    *out.add(t) = swap(from_raw_parts_mut(a, 64));
}

// expect: proved
// cuq: block = 64, grid = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn barrier_outside(a: *mut u32, out: *mut u32) {
    let t = thread();
    *a.add(t) = 1;
    _syncthreads();
    *out.add(t) = read(from_raw_parts(a, 64), t);
}

// expect: proved
// cuq: block = 64, grid = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn settled_before_the_call(a: *mut u32, out: *mut u32) {
    let t = thread();
    *a.add(t) = 1;
    _syncthreads();
    *out.add(t) = wait_and_read(from_raw_parts(a, 64), t);
}

// expect: proved
// cuq: block = 64, grid = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn never_written(a: *mut u32, out: *mut u32) {
    let t = thread();
    *out.add(t) = wait_and_read(from_raw_parts(a, 64), t);
}

// expect: proved
// cuq: block = 64, grid = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn cells(a: *mut u32, out: *mut u32) {
    let t = thread();
    *a.add(t) = 1;
    *out.add(t) = wait_and_read_cell(from_raw_parts(a.cast(), 64), t);
}

// expect: proved
// cuq: block = 64, grid = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn own_cell_beside_the_scratch(a: *mut u32) {
    let t = thread();
    exchange_into(&mut *a.add(t), a.add(64), t);
}

// expect: proved
// cuq: block = 64, grid = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn raw_pointer_behind_a_reference(a: *mut u32, out: *mut u32) {
    let t = thread();
    *out.add(t) = Raw(a).exchange(t);
}
