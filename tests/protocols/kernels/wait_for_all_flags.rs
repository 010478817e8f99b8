//! Block 0 waits for all other blocks and then reads all their parts.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

use core::arch::nvptx::*;
use core::sync::atomic::{AtomicU32, Ordering::*};

// cuq: block = 1
// cuq: cooperative
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn wait_for_all_flags(
    parts: *mut u32,
    flags: *const AtomicU32,
    out: *mut u32,
) {
    unsafe {
        let b = _block_idx_x() as usize;
        let blocks = _grid_dim_x() as usize;
        if b > 0 {
            *parts.add(b) = 1;
            (*flags.add(b)).store(1, Release);
        } else {
            for k in 1..blocks {
                while (*flags.add(k)).load(Acquire) == 0 {}
            }
            *out = (1..blocks).fold(0, |all, k| all ^ *parts.add(k));
        }
    }
}
