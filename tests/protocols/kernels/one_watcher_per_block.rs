//! Thread k of the last block waits for block k, and after a barrier all of them read all parts.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

use core::arch::nvptx::*;
use core::sync::atomic::{AtomicU32, Ordering::*};

// cuq: block = 32, grid = 33
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn one_watcher_per_block(parts: *mut u32, flags: *const AtomicU32, out: *mut u32) {
    unsafe {
        let t = _thread_idx_x() as usize;
        let b = _block_idx_x() as usize;
        if b == 32 {
            while (*flags.add(t)).load(Acquire) == 0 {}
            _syncthreads();
            *out.add(t) = *parts.add(31 - t);
        } else if t == 0 {
            *parts.add(b) = 1;
            (*flags.add(b)).store(1, Release);
        }
    }
}
