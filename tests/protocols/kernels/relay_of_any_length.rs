//! Each block waits for the one before, and all update one cell.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

use core::arch::nvptx::*;
use core::sync::atomic::{AtomicU32, Ordering::*};

// cuq: block = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn relay_of_any_length(data: *mut u32, flags: *const AtomicU32) {
    unsafe {
        let b = _block_idx_x() as usize;
        if b > 0 {
            while (*flags.add(b - 1)).load(Acquire) == 0 {}
        }
        *data ^= b as u32;
        (*flags.add(b)).store(1, Release);
    }
}
