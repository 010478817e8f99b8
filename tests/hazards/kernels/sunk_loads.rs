//! Block 0 reads a slot and frees it with a release fence and a flag. Block 1 then refills it.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]
#![allow(unsafe_op_in_unsafe_fn)]

use core::arch::nvptx::*;
use core::sync::atomic::{AtomicU32, Ordering::*, fence};

// expect: bounded compiler-hazard
// cuq: block = 1, grid = 2, requires *free == 0
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn used_in_a_branch(slot: *mut u32, free: &AtomicU32, out: *mut u32, n: u32) {
    if _block_idx_x() == 0 {
        let value = *slot;
        fence(Release);
        if n > 1 {
            free.store(1, Relaxed);
            *out = value;
        }
    } else if free.load(Acquire) == 1 {
        *slot = 7;
    }
}

// expect: proved
// cuq: block = 1, grid = 2, requires *free == 0
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn freed_before_the_branch(slot: *mut u32, free: &AtomicU32, out: *mut u32, n: u32) {
    if _block_idx_x() == 0 {
        let value = *slot;
        fence(Release);
        free.store(1, Relaxed);
        if n > 1 {
            *out = value;
        }
    } else if free.load(Acquire) == 1 {
        *slot = 7;
    }
}

// expect: proved
// cuq: block = 1, grid = 2, requires *free == 0
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn used_on_both_paths(slot: *mut u32, free: &AtomicU32, out: *mut u32, n: u32) {
    if _block_idx_x() == 0 {
        let value = *slot;
        fence(Release);
        if n > 1 {
            free.store(1, Relaxed);
        }
        *out = value;
    } else if free.load(Acquire) == 1 {
        *slot = 7;
    }
}

// expect: proved
// cuq: block = 1, grid = 2
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn of_a_cell_of_its_own(slot: *mut u32, done: &AtomicU32, n: u32) {
    let own = slot.add(_block_idx_x() as usize);
    let value = *own;
    fence(Release);
    if n > 1 {
        done.store(1, Relaxed);
        *own = value + 1;
    }
}
