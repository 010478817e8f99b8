//! One block hands a result to another.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

use core::arch::nvptx::*;
use core::sync::atomic::{AtomicU32, Ordering};

// cuq: block = 1, grid = 2
// cuq: requires *ready == 0
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn publish(
    result: *mut u32,
    ready: &AtomicU32,
    out: *mut u32,
) {
    unsafe {
        if _block_idx_x() == 0 {
            *result = 42;
            ready.store(1, Ordering::Relaxed);
        } else {
            while ready.load(Ordering::Acquire) == 0 {}
            *out = *result;
        }
    }
}
