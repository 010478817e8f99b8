//! A lock of relaxed swaps and fences, taken once for each element.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

use core::arch::nvptx::*;
use core::sync::atomic::{AtomicU32, Ordering::*, fence};

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn swap_lock_in_loop(
    keys: *const u32,
    n: usize,
    locks: *const AtomicU32,
    bins: *mut u32,
) {
    unsafe {
        let i = (_block_idx_x() * _block_dim_x() + _thread_idx_x()) as usize;
        let mut at = i;
        while at < n {
            let bin = (*keys.add(at) & 63) as usize;
            while (*locks.add(bin)).swap(1, Relaxed) != 0 {}
            fence(Acquire);
            *bins.add(bin) ^= 1;
            fence(Release);
            (*locks.add(bin)).swap(0, Relaxed);
            at += (_grid_dim_x() * _block_dim_x()) as usize;
        }
    }
}
