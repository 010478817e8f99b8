//! Every thread counts down, and the one that reaches zero reads all.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

use core::arch::nvptx::*;
use core::sync::atomic::{AtomicU32, Ordering::*, fence};

// cuq: block = 64, grid = 4
// cuq: requires *left == 256
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn countdown(values: *mut u32, left: &AtomicU32, out: *mut u32) {
    unsafe {
        let i = (_block_idx_x() * _block_dim_x() + _thread_idx_x()) as usize;
        *values.add(i) = 1;
        fence(Release);
        if left.fetch_sub(1, Relaxed) == 1 {
            fence(Acquire);
            *out = (0..256).fold(0, |all, k| all ^ *values.add(k));
        }
    }
}
