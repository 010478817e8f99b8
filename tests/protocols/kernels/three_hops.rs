//! Each block waits for the one before; the last reads what the first wrote.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

use core::arch::nvptx::*;
use core::sync::atomic::{AtomicU32, Ordering::*};

// cuq: block = 1, grid = 4
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn three_hops(data: *mut u32, flags: *const AtomicU32, out: *mut u32) {
    unsafe {
        let b = _block_idx_x() as usize;
        if b == 0 {
            *data = 7;
        } else {
            while (*flags.add(b - 1)).load(Acquire) == 0 {}
        }
        if b == 3 {
            *out = *data;
        }
        (*flags.add(b)).store(1, Release);
    }
}
